"""The WordNet synonym sets of a word, as METEOR and SPICE look them up."""

from collections.abc import Sequence

# WordNet's detachment rules, tried in this order whatever the part of speech.
_SUFFIXES = [
    rule.split(">")
    for rules in (
        "s> ses>s xes>x zes>z ches>ch shes>sh men>man",
        "ies>y es>e es> ed>e ed> ing>e ing>",
        "er> est> er>e est>e",
    )
    for rule in rules.split()
]
_ANY_SUFFIX = tuple(suffix for suffix, _ in _SUFFIXES)


class WordNet:
    """WordNet's synsets and base forms.

    Built from line pairs: a lemma and its synset numbers; a base and its irregular forms.
    """

    def __init__(self, synset_lines: Sequence[str], exception_lines: Sequence[str]) -> None:
        self._numbers = dict(zip(synset_lines[::2], synset_lines[1::2], strict=False))
        self._bases: dict[str, list[str]] = {}
        for base, forms in zip(exception_lines[::2], exception_lines[1::2], strict=False):
            for form in forms.split():
                self._bases.setdefault(form, []).append(base)

    def synsets(self, word: str) -> frozenset[str]:
        """Return the synsets of the word itself and of its base forms."""
        forms = [word, *self._base_forms(word)]
        return frozenset(" ".join([self._numbers.get(form, "") for form in forms]).split())

    def _base_forms(self, word: str) -> list[str]:
        if word in self._bases:
            return self._bases[word]
        if len(word) > 2 and word.endswith(_ANY_SUFFIX) and not word.endswith("ss"):
            for suffix, ending in _SUFFIXES:
                if (
                    word.endswith(suffix)
                    and (base := word[: -len(suffix)] + ending) in self._numbers
                ):
                    return [base]
        return []
