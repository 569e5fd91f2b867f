"""The options of a `Scorer`. This module is quick to import, for the sake of `--help`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from varicap.captions.source import CaptionSource
from varicap.core.files import StrPath
from varicap.core.options import argument
from varicap.text.tokenizer import AUTO, TOKENIZER_HELP

SpiceTuples = Sequence[Sequence[str]]
IMAGE_TEXT_HELP = "The image-text model, such as CLIP, as a hub id or folder. By default SigLIP 2."
REFERENCES_HELP = "People's captions, which the scores of accuracy need."


@dataclass(kw_only=True, eq=False, repr=False)
class ScorerOptions:
    metrics: str | Iterable[str] | None = argument(
        None,
        "Keys with commas between them: bleu_4, meteor, rouge_l, cider, spice_approx, self_cider, "
        "mbleu_4, vendi, truth, true_content and more. By default, most of them.",
    )
    tokenizer: str = argument(AUTO, TOKENIZER_HELP)
    split: str | None = argument(None, "Use only this split of the references.")
    corpus: CaptionSource | None = argument(
        None,
        "Captions to count CIDEr's document frequencies in, or a dataset's .npz of them. By "
        "default, the references of the scored images.",
    )
    self_cider_kernel: str = argument("cosine", "cosine (Luo's form) or cider-d (Wang and Chan's).")
    training_captions: CaptionSource | Iterable[str] | None = argument(
        None, "Captions to compare with, for the share of novel sentences."
    )
    objects: StrPath | Mapping[Any, Sequence[str]] | None = argument(
        None, "A COCO instances file, or JSON of each image's objects, for chair_s and chair_i."
    )
    synonyms: StrPath | None = argument(
        None, "The words for each kind of object, which CHAIR needs: a line each, between commas."
    )
    meteor_data: StrPath | None = argument(None, "A METEOR 1.5 folder, in place of the extra.")
    spice_parser: Callable[[list[str]], Sequence[SpiceTuples]] | None = argument(
        None, "Gives each tokenised caption's tuples, in place of the rules behind spice_approx."
    )
    spice_tuples: StrPath | Mapping[str, SpiceTuples] | None = argument(
        None, "The original SPICE parser's tuples by tokenised caption, for the key spice."
    )
