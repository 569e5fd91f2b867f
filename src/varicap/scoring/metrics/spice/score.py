"""Merging tuples into scene graphs, and the F-score between two graphs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np

from varicap.scoring.metrics.ngrams import Floats
from varicap.scoring.metrics.spice.parsers import Parser, Tuples, parse_all
from varicap.scoring.metrics.wordnet import WordNet


@dataclass(eq=False)
class _Concept:
    """The words that were merged into one object, attribute or relation, and their synsets."""

    words: frozenset[str]
    synsets: frozenset[str]

    def resembles(self, other: "_Concept") -> bool:
        return not (self.words.isdisjoint(other.words) and self.synsets.isdisjoint(other.synsets))

    def similarity(self, other: "_Concept") -> float:
        if not self.words.isdisjoint(other.words):
            return 1.0
        shared = len(self.synsets & other.synsets)
        return shared / len(self.synsets | other.synsets) if shared else 0.0

    def absorb(self, other: "_Concept") -> None:
        self.words |= other.words
        self.synsets |= other.synsets


class _SceneGraph:
    def __init__(
        self, tuples: Iterable[Sequence[str]], synsets: Callable[[str], frozenset[str]]
    ) -> None:
        self._nodes: list[_Concept] = []
        # The attributes of each single node, and the relations of each ordered pair of nodes.
        self._labels: dict[tuple[_Concept, ...], list[_Concept]] = {}
        for parts in tuples:
            concepts = [_Concept(frozenset([part]), synsets(part)) for part in parts]
            if len(concepts) == 1:
                self._add_node(concepts[0])
            else:
                self._add_label(tuple(map(self._add_node, concepts[:-1])), concepts[-1])

    def _add_node(self, concept: _Concept) -> _Concept:
        nearest = max(self._nodes, key=concept.similarity, default=None)
        if nearest and nearest.resembles(concept):
            nearest.absorb(concept)
            return nearest
        self._nodes.append(concept)
        return concept

    def _add_label(self, nodes: tuple[_Concept, ...], concept: _Concept) -> None:
        labels = self._labels.setdefault(nodes, [])
        if similar := next(filter(concept.resembles, labels), None):
            similar.absorb(concept)
        else:
            labels.append(concept)

    def tuples(self) -> list[tuple[_Concept, ...]]:
        labelled = [(*nodes, label) for nodes, labels in self._labels.items() for label in labels]
        return [(node,) for node in self._nodes] + labelled


def _compare(
    candidate: Sequence[tuple[_Concept, ...]], reference: Sequence[tuple[_Concept, ...]]
) -> tuple[float, float, float]:
    matched = sum(
        any(
            len(ours) == len(theirs) and all(map(_Concept.resembles, ours, theirs))
            for theirs in reference
        )
        for ours in candidate
    )
    if not matched:
        return 0.0, 0.0, 0.0
    f_score = 2 * matched / (len(candidate) + len(reference))
    return f_score, matched / len(candidate), matched / len(reference)


class Spice:
    def __init__(self, parser: Parser, wordnet: WordNet) -> None:
        self._parser = parser
        self._synsets = cache(lambda word: wordnet.synsets(word.replace(" ", "_")))
        self._parsed: dict[str, Tuples] = {}

    def score(
        self,
        candidates: Sequence[Sequence[str]],
        references: Sequence[Sequence[str]],
        *,
        merge: bool = False,
    ) -> Floats:
        """The F-score, precision and recall of each image's tokenised candidates, [captions, 3].

        With `merge` (AllSPICE), an image's candidates form one graph and share its scores.
        """
        texts = dict.fromkeys(chain(*candidates, *references))
        if new := [text for text in texts if text not in self._parsed]:
            self._parsed |= parse_all(self._parser, new)
        scores = []
        for own, others in zip(candidates, references, strict=True):
            reference = self._graph(others)
            if merge:
                scores += [_compare(self._graph(own), reference)] * len(own)
            else:
                scores += [_compare(self._graph([text]), reference) for text in own]
        return np.array(scores)

    def _graph(self, texts: Iterable[str]) -> list[tuple[_Concept, ...]]:
        tuples = chain.from_iterable(self._parsed[text] for text in texts)
        return _SceneGraph(tuples, self._synsets).tuples()
