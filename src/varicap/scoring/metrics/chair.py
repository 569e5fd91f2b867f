"""CHAIR (Rohrbach et al., 2018): the objects that a caption names, to check against its image."""

from collections.abc import Iterable, Sequence

from varicap.text.tokenizer import Words

_IRREGULAR = {"child": "children", "mouse": "mice", "goose": "geese", "ox": "oxen"}
_ENDINGS = {"man": "men", "y": "ies", "fe": "ves", "f": "ves"}
# A baby elephant is no person, and neither is a passenger train.
_QUALIFIED = {
    ("baby", "adult"): "bird cat dog horse sheep cow elephant bear zebra giraffe animal cub",
    ("passenger",): "jet train",
}
# The authors' code joins these, so neither word counts by itself: a train track is no train.
_JOINED = (
    "air plane, baseball bat, baseball glove, cell phone, fire hydrant, hair drier, home plate, "
    "hot dog, laptop computer, mobile phone, motor bike, motor cycle, parking meter, potted plant, "
    "sports ball, stop light, stop sign, street light, suit case, teddy bear, tennis racket, "
    "traffic light, traffic signal, train track, wine glass"
)


class ObjectNames:
    def __init__(self, synonyms: Iterable[Sequence[Words]]) -> None:
        """Index `synonyms`, each a category's name and other phrases for it, as words."""
        phrases = {tuple(each): " ".join(line[0]) for line in synonyms for each in line if each}
        # None stands for a phrase that is no object, though one of its words may be.
        qualified: dict[tuple[str, ...], str | None] = {
            (qualifier, noun): phrases.get((noun,))
            for qualifiers, nouns in _QUALIFIED.items()
            for qualifier in qualifiers
            for noun in nouns.split()
        }
        joined = dict.fromkeys(tuple(each.split()) for each in _JOINED.split(", "))
        singular = joined | qualified | phrases
        plural = {
            (*words[:-1], form): category
            for words, category in singular.items()
            for form in _plurals(words[-1])
        }
        self._categories = plural | singular
        self._longest = max(map(len, self._categories))

    def mentions(self, words: Words) -> list[str]:
        """The category of each object in a caption. Longer phrases win: a hot dog is no dog."""
        if "toilet" in words or "toilets" in words:  # whose seat is no chair
            words = [word for word in words if word not in ("seat", "seats")]
        found, start = [], 0
        while start < len(words):
            ends = range(min(len(words), start + self._longest), start, -1)
            end = next((e for e in ends if tuple(words[start:e]) in self._categories), start + 1)
            if category := self._categories.get(tuple(words[start:end])):
                found.append(category)
            start = end
        return found


def _plurals(word: str) -> list[str]:
    regular = word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")
    changed = [word.removesuffix(old) + new for old, new in _ENDINGS.items() if word.endswith(old)]
    return [regular, _IRREGULAR.get(word, regular), *changed]
