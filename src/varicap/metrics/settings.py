"""What scores depend on besides the captions. Each resource loads when it is first needed."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from varicap.files import StrPath
from varicap.metrics import inputs
from varicap.metrics.caption_sets import CaptionSets
from varicap.metrics.cider import is_clipped
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.metrics.inputs import Captions
from varicap.metrics.meteor.data import MeteorData
from varicap.metrics.meteor.score import Meteor
from varicap.metrics.spice.parsers import Parser, StoredTuples, Tuples, load_spacy_parser
from varicap.metrics.spice.score import Spice
from varicap.text.readers import CaptionFile, read_captions
from varicap.text.tokenizer import find_tokenizer, tokenize

Corpus = Captions | DocumentFrequencies
TrainingCaptions = Captions | Iterable[str]
SpiceTuples = StrPath | Mapping[str, Tuples]


@dataclass(kw_only=True)
class Settings:
    tokenizer: str
    kernel: str
    corpus_source: Corpus | None
    training_captions: TrainingCaptions | None
    meteor_folder: StrPath | None
    spice_parser: Parser | None
    spice_tuples: SpiceTuples | None
    _spices: dict[bool, Spice] = field(default_factory=dict)

    def __post_init__(self) -> None:
        find_tokenizer(self.tokenizer)
        is_clipped(self.kernel)

    @cached_property
    def corpus(self) -> DocumentFrequencies | None:
        source = self.corpus_source
        if source is None or isinstance(source, DocumentFrequencies):
            return source
        if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz":
            return DocumentFrequencies.load(source)
        return DocumentFrequencies.count(
            [tokenize(caption, self.tokenizer) for caption in captions]
            for captions in inputs.load(source, "corpus").captions.values()
        )

    @cached_property
    def training_texts(self) -> frozenset[str]:
        source = self.training_captions or ()
        if isinstance(source, str | os.PathLike):
            source = read_captions(source)
        if isinstance(source, CaptionFile):
            source = {i.id: i.captions for i in source.images if i.split == "train"} or source
        if isinstance(source, CaptionFile | Mapping):
            source = chain.from_iterable(inputs.load(source, "training captions").captions.values())
        captions = list(source)
        for caption in captions:
            inputs.check_caption(caption, "The list of training captions")
        return frozenset(CaptionSets.tokenize([captions], self.tokenizer).texts)

    @cached_property
    def meteor(self) -> Meteor:
        return Meteor(self._meteor_data)

    def spice(self, key: str) -> Spice:
        """The scorer behind a SPICE key: only the original parser's tuples earn the plain name."""
        approximate = "approx" in key
        if approximate not in self._spices:
            wordnet = self._meteor_data.wordnet
            if approximate:
                parser = self.spice_parser or load_spacy_parser()
            else:
                parser = StoredTuples(self.spice_tuples)
            self._spices[approximate] = Spice(parser, wordnet)
        return self._spices[approximate]

    @cached_property
    def _meteor_data(self) -> MeteorData:
        return MeteorData.find(self.meteor_folder)
