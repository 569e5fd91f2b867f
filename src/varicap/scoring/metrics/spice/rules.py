"""Rules from spaCy's dependency parse to SPICE's tuples.

They follow what the original extracts, its omissions included: a passive without an agent says
nothing, and the head of a compound is an object only through the tuples that it is in.
"""

from collections.abc import Iterator

from spacy.language import Language
from spacy.tokens import Doc, Token

from varicap.scoring.metrics.spice.parsers import Tuples

_Found = Iterator[tuple[str, ...]]

# "A bunch of birds" is about birds. "Group" is not among these.
_QUANTITIES = frozenset(
    ["bunch", "couple", "pair", "lot", "number", "variety", "assortment", "dozen", "plenty"]
)
_GROUPS = frozenset(["group", "herd"])
_PLACES = frozenset([("on", "top"), ("in", "front")])  # with "of", these are one preposition
_PLACE_ADVERBS = frozenset(["next", "close", "out", "outside", "inside"])
_PRONOUNS = frozenset(["he", "him", "his", "she", "her", "it", "its", "they", "them", "their"])
_PLURAL_PRONOUNS = frozenset(["they", "them", "their"])


class SpacyParser:
    def __init__(self, language: Language) -> None:
        self._language = language

    def __call__(self, texts: list[str]) -> list[Tuples]:
        # The parser was trained on sentences with a full stop, which tokenising has removed.
        documents = (Doc(self._language.vocab, [*text.split(), "."]) for text in texts)
        return [tuples_of(parsed) for parsed in self._language.pipe(documents, batch_size=128)]


def tuples_of(document: Doc) -> Tuples:
    """Return relations, then attributes, then objects: the order in which the graph merges them."""
    found: list[tuple[str, ...]] = []
    for word in document:
        if _is_noun(word):
            found += _about_noun(word)
        elif word.tag_.startswith("VB"):
            found += _about_verb(word)
    return sorted(found, key=len, reverse=True)


def _is_noun(word: Token) -> bool:
    return word.tag_.startswith("NN")


def _lemma(word: Token) -> str:
    return word.lemma_.lower()


def _children(word: Token, *relations: str) -> list[Token]:
    return [child for child in word.children if child.dep_ in relations]


def _with_conjuncts(word: Token) -> list[Token]:
    return [word, *(later for child in _children(word, "conj") for later in _with_conjuncts(child))]


def _object_of_of(word: Token) -> Token | None:
    prepositions = [child for child in _children(word, "prep") if child.lower_ == "of"]
    return next((thing for of in prepositions for thing in _children(of, "pobj")), None)


def _counted(word: Token) -> Token | None:
    """The X of a quantity phrase such as "a couple of X" or "two of the X"."""
    is_quantity = _lemma(word) in _QUANTITIES or word.tag_ in ("CD", "DT")
    return _object_of_of(word) if is_quantity else None


def _antecedent(pronoun: Token) -> Token | None:
    """The first noun before the pronoun that agrees with it in number, or else the first."""
    nouns = [w for w in pronoun.doc[: pronoun.i] if _is_noun(w) and w.dep_ != "compound"]
    plural = pronoun.lower_ in _PLURAL_PRONOUNS
    agreeing = [noun for noun in nouns if noun.tag_.endswith("S") == plural]
    return next(iter(agreeing or nouns), None)


def _things(words: list[Token]) -> list[str]:
    """The nouns that these words and their conjuncts stand for."""
    things = []
    for word in (conjunct for first in words for conjunct in _with_conjuncts(first)):
        meant = _antecedent(word) if word.lower_ in _PRONOUNS else word
        if meant is not None and _is_noun(meant := _counted(meant) or meant):
            things.append(_lemma(meant))
    return things


def _prepositional_objects(word: Token) -> Iterator[tuple[str, str]]:
    """Each (preposition, noun) that modifies the word."""
    for child in _children(word, "prep", "advmod", "amod", "dative"):
        inner = _children(child, "prep")
        if inner and child.lower_ in _PLACE_ADVERBS:
            name, preposition = f"{child.lower_} {inner[0].lower_}", inner[0]
        else:
            name, preposition = child.lower_, child
        objects = _children(preposition, "pobj")
        if objects and (name, objects[0].lower_) in _PLACES:
            for of in _children(objects[0], "prep")[:1]:
                name, objects = f"{name} {objects[0].lower_} {of.lower_}", _children(of, "pobj")
        for thing in _things(objects):
            yield name, thing


def _about_noun(noun: Token) -> _Found:
    if noun.dep_ == "compound":
        return
    modifiers = _children(noun, "compound")
    if not modifiers:
        yield (_lemma(noun),)
    counted = _counted(noun)
    name = _lemma(counted or noun)
    if counted is not None and counted.tag_.endswith("S"):
        yield name, _lemma(noun.left_edge)
    while modifiers:
        yield name, _lemma(modifier := modifiers.pop())
        modifiers += _children(modifier, "compound")
        yield from ((name, _lemma(adjective)) for adjective in _children(modifier, "amod"))
    for adjective in _children(noun, "amod", "nmod"):
        yield from ((name, _lemma(word)) for word in _with_conjuncts(adjective))
    if noun.tag_.endswith("S"):
        yield from ((name, _lemma(numeral)) for numeral in _children(noun, "nummod"))
    for owner in _things(_children(noun, "poss")):
        yield owner, name, "have"
    is_place = (noun.head.lower_, noun.lower_) in _PLACES
    if counted is None and not is_place:
        yield from ((name, thing, relation) for relation, thing in _prepositional_objects(noun))


def _subjects(verb: Token) -> list[str]:
    if own := _children(verb, "nsubj"):
        return _things(own)
    if verb.dep_ == "acl":
        # In "a group of people playing", it is the people who play.
        members = _object_of_of(verb.head) if verb.head.lower_ in _GROUPS else None
        return _things([members or verb.head])[:1]
    if verb.dep_ == "conj" and not _is_noun(verb.head):
        return _subjects(verb.head)
    return []


def _about_verb(verb: Token) -> _Found:
    action = " ".join(map(_lemma, [verb, *_children(verb, "prt")]))
    passive = _things(_children(verb, "nsubjpass"))
    for agent in _children(verb, "agent"):
        for doer in _things(_children(agent, "pobj")):
            yield from ((doer, thing, action) for thing in passive)

    direct = [(action, thing) for thing in _things(_children(verb, "dobj"))]
    indirect = [(f"{action} {name}", thing) for name, thing in _prepositional_objects(verb)]
    qualities = [_lemma(word) for word in _children(verb, "acomp")]
    for subject in _subjects(verb):
        for relation, thing in direct + indirect:
            yield subject, thing, relation.removeprefix("be ")
        if action == "be":
            yield from (
                (subject, quality) for quality in qualities + _things(_children(verb, "attr"))
            )
        elif not direct and not indirect:
            yield subject, _lemma(verb)
