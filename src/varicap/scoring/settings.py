"""What scores depend on besides the captions. Each resource loads when it is first needed."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, cast

from varicap.captions import inputs
from varicap.captions.readers import CaptionFile, read_captions
from varicap.scoring import keys
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.digests import digest
from varicap.scoring.meaning import load_sentence_encoder
from varicap.scoring.metrics.cider import is_clipped
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.scoring.metrics.meteor.data import MeteorData
from varicap.scoring.metrics.meteor.score import Meteor
from varicap.scoring.metrics.spice.parsers import StoredTuples
from varicap.scoring.metrics.spice.rule_parser import load_rule_parser
from varicap.scoring.metrics.spice.score import Spice
from varicap.scoring.objects import Objects
from varicap.scoring.options import ScorerOptions
from varicap.scoring.photos import Photos
from varicap.scoring.truth import Truth
from varicap.text.language import looks_english, spread_sample
from varicap.text.tokenizer import check_tokenizer, choose_tokenizer, tokenize

if TYPE_CHECKING:
    from varicap.core.sentence_model import SentenceEncoder


class Settings:
    def __init__(self, options: ScorerOptions) -> None:
        self.tokenizer, self.kernel = options.tokenizer, options.self_cider_kernel
        check_tokenizer(self.tokenizer)
        is_clipped(self.kernel)
        self._options, self.spice_parser = options, options.spice_parser
        self.photos: Photos | None = None
        self.truth: Truth | None = None
        self._examples: Sequence[str] = ()
        self._spices: dict[bool, Spice] = {}

    def suit(self, captions: inputs.CaptionTable) -> None:
        """Settle the tokenizer and the language, before anything is tokenised."""
        self.tokenizer = choose_tokenizer(self.tokenizer, captions.texts)
        self._examples = spread_sample(captions.texts)

    @property
    def english(self) -> bool:
        return looks_english(self._examples)

    @property
    def sentence_encoder(self) -> "SentenceEncoder":
        return load_sentence_encoder(english=self.english)

    def corpus_images(self, scored: int) -> int:
        return self.corpus.images if self.corpus else scored

    def __getstate__(self) -> dict[str, object]:
        """Return the state without the language data, which is large and reloads when needed."""
        loaded = ("meteor", "_meteor_data")
        return {k: v for k, v in vars(self).items() if k not in loaded} | {"_spices": {}}

    @cached_property
    def corpus(self) -> DocumentFrequencies | None:
        source = self._options.corpus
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
        source = self._options.training_captions
        if source is None:
            return frozenset()
        if isinstance(source, str | os.PathLike):
            source = read_captions(source)
        if isinstance(source, CaptionFile):
            source = {i.id: i.captions for i in source.images if i.split == "train"} or source
        if isinstance(source, CaptionFile | Mapping):
            source = chain.from_iterable(inputs.load(source, "training captions").captions.values())
        captions = cast(list[str], list(source))  # checked below
        for caption in captions:
            inputs.check_caption(caption, "The list of training captions")
        return frozenset(CaptionSets.tokenize([captions], self.tokenizer).texts)

    @cached_property
    def training_digest(self) -> str:
        return digest(self.training_texts)

    @cached_property
    def objects(self) -> Objects:
        assert self._options.objects is not None and self._options.synonyms is not None
        return Objects(self._options.objects, self._options.synonyms, self.tokenizer)

    @cached_property
    def meteor(self) -> Meteor:
        return Meteor(self._meteor_data)

    def spice(self, key: str) -> Spice:
        """The scorer behind a SPICE key: only the original parser's tuples earn the plain name."""
        approximate = keys.METRICS[key].uses == "spice_approx"
        if approximate not in self._spices:
            wordnet = self._meteor_data.wordnet
            if approximate:
                parser = self.spice_parser or load_rule_parser("Approximate SPICE")
            else:
                parser = StoredTuples(self._options.spice_tuples)
            self._spices[approximate] = Spice(parser, wordnet)
        return self._spices[approximate]

    @cached_property
    def _meteor_data(self) -> MeteorData:
        return MeteorData.find(self._options.meteor_data)
