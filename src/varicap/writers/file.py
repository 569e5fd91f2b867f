"""Captions that were written elsewhere, as a pipeline's writer."""

from collections.abc import Iterable, Mapping
from functools import partial

from varicap.captioning.draft import Draft
from varicap.captioning.pipeline import Written
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.selection.candidates import distinct, seems_complete, usable
from varicap.selection.function_words import function_word_frequencies
from varicap.text.caption import Caption, Samples
from varicap.text.language import looks_english
from varicap.text.tokenizer import tokenize

ENOUGH_IMAGES = 100  # to count document frequencies in, and to calibrate "human" on
_MOST_COUNTED_IMAGES = 20_000


class FileWriter:
    """Each image's captions are its candidates, and also their voters."""

    def __init__(self, captions: Mapping[str, list[str]], tokenizer: str, n: int) -> None:
        self._captions, self._tokenizer, self._n = captions, tokenizer, n

    def __call__(self, items: Iterable[Draft]) -> Written:
        for item in items:
            texts = self._captions[str(item.key)]
            seems_whole = partial(seems_complete, english=looks_english(texts))
            captions = [
                Caption(text, tokenize(text, self._tokenizer), complete=seems_whole(text))
                for text in texts
            ]
            whole = usable(captions) or distinct(captions) or captions[:1]
            reserves = distinct([*whole, *captions])[len(whole) :] if len(whole) < self._n else []
            yield item, Samples(whole, captions, reserves=reserves)

    def frequencies(self) -> DocumentFrequencies:
        sets = list(self._captions.values())
        if len(sets) < ENOUGH_IMAGES:
            return function_word_frequencies()
        spread = sets[:: -(-len(sets) // _MOST_COUNTED_IMAGES)]
        return DocumentFrequencies.count(
            [tokenize(text, self._tokenizer) for text in texts] for texts in spread
        )
