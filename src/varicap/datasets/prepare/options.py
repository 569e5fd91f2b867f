"""What `prepare` takes and gives. This module is quick to import, for the sake of `--help`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from varicap.captions.readers.folders import EXCLUDE_HELP, Patterns
from varicap.core.files import StrPath
from varicap.core.options import DEVICE_HELP, Options, argument, option, required
from varicap.text.tokenizer import AUTO, TOKENIZER_HELP


@dataclass(frozen=True)
class PrepareOptions(Options):
    captions: StrPath = required(
        "A caption file, a folder of photos with or without captions, or shards."
    )
    _: KW_ONLY
    out: StrPath = required("The dataset folder to write.")
    images: StrPath | None = argument(None, "The folder that holds the photos, at any depth.")
    exclude: Patterns = argument((), EXCLUDE_HELP)
    features: StrPath | None = argument(
        None, "Ready-made features: a folder of .npz or .npy files, bottom-up TSV, or HDF5."
    )
    boxes: StrPath | None = argument(None, "The regions' boxes, if they are not with the features.")
    categories: StrPath | Iterable[StrPath] = argument(
        (), "COCO instances files, or JSON of each image's objects, for gmm-cvae."
    )
    encoder: StrPath | None = argument(
        None,
        'A hub id, a model folder or "pixels". By default SigLIP 2, once a model needs it. With '
        "ready-made features, the encoder that made them, so that runs can caption new photos.",
    )
    grid: int | None = argument(
        None, "The encoder's patches are averaged to this many cells a side. By default 4."
    )
    detector: StrPath | None = argument(
        None, "An object detector, such as facebook/detr-resnet-50, in place of the encoder."
    )
    device: str = argument("auto", DEVICE_HELP)
    image_column: str | None = argument(None, "The column or key of the image, if oddly named.")
    caption_column: str | None = argument(None, "The column or key of the captions, likewise.")
    split_column: str | None = argument(None, "The column or key of the split, likewise.")
    tokenizer: str = argument(AUTO, TOKENIZER_HELP)
    min_count: int | None = option(
        None,
        "Rarer training words are left out of the vocabulary. By default 5, or less for a small "
        "dataset.",
        at_least=1,
    )
    seed: int = argument(0, "Decides the split, where the captions give none.")
    max_skipped: float = option(
        0.1, "The share of images that may be skipped.", at_least=0, at_most=1
    )
    strict: bool = argument(False, "Refuse any problem instead of skipping it.")
    overwrite: bool = argument(False, "Replace a dataset that is already there.")


class PrepareResult(TypedDict):
    dataset: str
    images: int
    captions: int
    splits: dict[str, int]
    vocabulary: int
    min_count: int
    encoder: dict[str, object] | None
    width: int
    skipped: int
