"""Aligning a candidate with a reference.

This is the original's beam search, step for step. The search isn't optimal, so a better one would
give other scores.
"""

import numpy as np
from numpy.typing import NDArray

from varicap.scoring.metrics.jit import jit
from varicap.scoring.metrics.meteor.paraphrases import LONGEST_PHRASE, Ids
from varicap.scoring.metrics.ngrams import Ints

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)
MODULES = 4

# A match's columns. The counts below also use the first two, for the two sides.
CANDIDATE, REFERENCE, _CANDIDATE_END, _REFERENCE_END, _MODULE, _NEXT = range(6)

# The counts of an alignment: [side, function word?, module] for matched words, with a further
# "module" for all words, and then the number of chunks.
COUNTS_SHAPE = (2, 2, MODULES + 1)
CHUNKS = 20

_BEAM = 40
# States rank by higher gain, then fewer chunks, then less distance, packed into one cost.
_GAIN = -(1 << 48)
_CHUNK = 1 << 34
# A state's columns. `_OPEN` is where the candidate must go on for the chunk to continue, or -1.
_COST, _OPEN, _RESUME, _USED = range(4)
_SKIP = -1


@jit
def align_pairs(
    captions: tuple[Ids, Ints],
    lexicon: tuple[Ids, NDArray[np.uint8], Ints, Ids],
    phrases: tuple[Ids, Ints, Ids],
    pairs: Ints,
    counts: Ids,
) -> None:
    """Fill in the counts of each (candidate, reference) pair of captions."""
    words, offsets = captions
    stems, is_function, synonym_offsets, synonyms = lexicon
    spans, paraphrase_offsets, paraphrases = phrases
    marks = np.zeros(max(len(stems), len(paraphrase_offsets)), np.uint8)
    matches = np.empty((256, 6), np.int64)
    for pair in range(len(pairs)):
        c, r = pairs[pair, 0], pairs[pair, 1]
        candidate = words[offsets[c] : offsets[c + 1]]
        reference = words[offsets[r] : offsets[r + 1]]
        identical = len(candidate) == len(reference)
        for i in range(len(candidate)):
            identical = identical and candidate[i] == reference[i]
        sides = spans[offsets[c] : offsets[c + 1]], spans[offsets[r] : offsets[r + 1]]
        while True:
            found = _match_words(
                candidate, reference, identical, stems, synonym_offsets, synonyms, marks, matches
            )
            if not identical:
                found = _match_phrases(
                    sides, paraphrase_offsets, paraphrases, marks, matches, found
                )
            if found <= len(matches):
                break
            matches = np.empty((found, 6), np.int64)
        chosen, chunks = _search(matches[:found], len(candidate), len(reference))
        _count((candidate, reference), is_function, matches, chosen, chunks, counts[pair])


@jit
def _add(matches: Ints, found: int, i: int, j: int, size: int, other_size: int, module: int) -> int:
    """Record a match if there is room. The count goes on, and says how much room is needed."""
    if found < len(matches):
        matches[found, CANDIDATE], matches[found, _CANDIDATE_END] = i, i + size
        matches[found, REFERENCE], matches[found, _REFERENCE_END] = j, j + other_size
        matches[found, _MODULE] = module
    return found + 1


@jit
def _match_words(
    candidate: Ids,
    reference: Ids,
    exact_only: bool,
    stems: Ids,
    synonym_offsets: Ints,
    synonyms: Ids,
    marks: NDArray[np.uint8],
    matches: Ints,
) -> int:
    found = 0
    for j in range(len(reference)):
        word = reference[j]
        for place in range(synonym_offsets[word], synonym_offsets[word + 1]):
            marks[synonyms[place]] = 1
        for module in range(1 if exact_only else PARAPHRASE):
            for i in range(len(candidate)):
                other = candidate[i]
                if module == EXACT:
                    related = other == word
                elif module == STEM:
                    related = other != word and stems[other] == stems[word]
                else:
                    related = other != word and marks[other] == 1
                if related:
                    found = _add(matches, found, i, j, 1, 1, module)
        for place in range(synonym_offsets[word], synonym_offsets[word + 1]):
            marks[synonyms[place]] = 0
    return found


@jit
def _match_phrases(
    sides: tuple[Ids, Ids],
    offsets: Ints,
    paraphrases: Ids,
    marks: NDArray[np.uint8],
    matches: Ints,
    found: int,
) -> int:
    """Look up the reference's phrases in the table, then the candidate's."""
    for side in (REFERENCE, CANDIDATE):
        own, other = sides[side], sides[1 - side]
        for phrase in other.flat:
            marks[phrase] = 1  # -1 lands on a spare last entry
        for start in range(len(own)):
            for extra in range(LONGEST_PHRASE):
                phrase = own[start, extra]
                if phrase < 0:
                    continue
                for place in range(offsets[phrase], offsets[phrase + 1]):
                    if not marks[paraphrases[place]]:
                        continue
                    for at in range(len(other)):
                        for more in range(LONGEST_PHRASE):
                            if other[at, more] != paraphrases[place]:
                                continue
                            if side == REFERENCE:
                                i, j, size, other_size = at, start, more + 1, extra + 1
                            else:
                                i, j, size, other_size = start, at, extra + 1, more + 1
                            found = _add(matches, found, i, j, size, other_size, PARAPHRASE)
        for phrase in other.flat:
            marks[phrase] = 0
    return found


@jit
def _search(matches: Ints, candidate_length: int, reference_length: int) -> tuple[Ints, int]:
    """The match chosen at each reference position (or `_SKIP`), and the number of chunks."""
    first = np.empty(reference_length, np.int64)  # heads of the positions' lists of matches
    first[:] = _SKIP
    claims = np.zeros((2, max(candidate_length, reference_length)), np.int64)
    for match in range(len(matches) - 1, -1, -1):
        matches[match, _NEXT] = first[matches[match, REFERENCE]]
        first[matches[match, REFERENCE]] = match
        for side in range(2):
            for word in range(matches[match, side], matches[match, _CANDIDATE_END + side]):
                claims[side, word] += 1

    states = np.zeros((2, _BEAM, _USED + candidate_length // 64 + 1), np.int64)
    states[0, 0, _OPEN] = -1
    steps = np.empty((reference_length, _BEAM, 3), np.int64)  # cost, parent and match
    size = 1
    for j in range(reference_length):
        forced = first[j] != _SKIP and _is_forced(matches, first[j], claims)
        size = _expand(states[j % 2], size, matches, first[j], forced, j, steps[j])
        _advance(states[j % 2], steps[j], size, matches, j, states[1 - j % 2])

    final = states[reference_length % 2]
    best = 0
    for state in range(size):
        final[state, _COST] += _CHUNK * (final[state, _OPEN] >= 0)
        if final[state, _COST] < final[best, _COST]:
            best = state
    chunks = final[best, _COST] % -_GAIN // _CHUNK
    for j in range(reference_length - 1, -1, -1):
        best, first[j] = steps[j, best, 1], steps[j, best, 2]
    return first, chunks


@jit
def _is_forced(matches: Ints, match: int, claims: Ints) -> bool:
    """Whether no other match touches any of this one's words."""
    for side in range(2):
        for word in range(matches[match, side], matches[match, _CANDIDATE_END + side]):
            if claims[side, word] > 1:
                return False
    return True


@jit
def _expand(
    states: Ints, size: int, matches: Ints, first: int, forced: bool, j: int, steps: Ints
) -> int:
    """Rank every state's ways to go on from position j, and keep the best in `steps`."""
    kept = 0
    for parent in range(size):
        cost, open_at = states[parent, _COST], states[parent, _OPEN]
        if j < states[parent, _RESUME]:
            kept = _rank(steps, kept, cost, parent, _SKIP)
            continue
        match = first
        while match != _SKIP:
            i, end = matches[match, CANDIDATE], matches[match, _CANDIDATE_END]
            taken = 0
            for word in range(i, end):
                taken |= states[parent, _USED + (word >> 6)] & (1 << (word & 63))
            if not taken:
                # Halves round down, so a one-word match gains nothing unless it is exact.
                gain = (end - i) // 2 + (matches[match, _REFERENCE_END] - j) // 2
                gain = 2 if matches[match, _MODULE] == EXACT else gain
                child = cost + _GAIN * gain + _CHUNK * (open_at >= 0 and open_at != i)
                kept = _rank(steps, kept, child + forced * abs(j - i), parent, match)
                cost += abs(j - i)  # the original charges the later siblings, not this child
            match = matches[match, _NEXT]
        if not forced:
            kept = _rank(steps, kept, cost + _CHUNK * (open_at >= 0), parent, _SKIP)
    return kept


@jit
def _rank(steps: Ints, kept: int, cost: int, parent: int, match: int) -> int:
    """Insert a step after all that cost no more, dropping the last if the beam is full."""
    if kept == _BEAM and steps[kept - 1, 0] <= cost:
        return kept
    place = min(kept, _BEAM - 1)
    while place > 0 and steps[place - 1, 0] > cost:
        for column in range(3):
            steps[place, column] = steps[place - 1, column]
        place -= 1
    steps[place, 0], steps[place, 1], steps[place, 2] = cost, parent, match
    return min(kept + 1, _BEAM)


@jit
def _advance(parents: Ints, steps: Ints, size: int, matches: Ints, j: int, states: Ints) -> None:
    for state in range(size):
        parent, match = steps[state, 1], steps[state, 2]
        for column in range(states.shape[1]):
            states[state, column] = parents[parent, column]
        states[state, _COST] = steps[state, 0]
        if match != _SKIP:
            states[state, _OPEN] = matches[match, _CANDIDATE_END]
            states[state, _RESUME] = matches[match, _REFERENCE_END]
            for word in range(matches[match, CANDIDATE], matches[match, _CANDIDATE_END]):
                states[state, _USED + (word >> 6)] |= 1 << (word & 63)
        elif j >= states[state, _RESUME]:
            states[state, _OPEN] = -1


@jit
def _count(
    sides: tuple[Ids, Ids],
    is_function: NDArray[np.uint8],
    matches: Ints,
    chosen: Ints,
    chunks: int,
    counts: Ids,
) -> None:
    unmatched = len(sides[0]) + len(sides[1])
    for side in range(2):
        words = sides[side]
        for word in words:
            counts[(2 * side + is_function[word]) * (MODULES + 1) + MODULES] += 1
        for match in chosen:
            if match != _SKIP:
                for place in range(matches[match, side], matches[match, _CANDIDATE_END + side]):
                    row = 2 * side + is_function[words[place]]
                    counts[row * (MODULES + 1) + matches[match, _MODULE]] += 1
                    unmatched -= 1
    counts[CHUNKS] = 0 if chunks == 1 and not unmatched else chunks
