"""One call of `prepare`: caption files and photos or features in, a dataset folder out."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from varicap.captions.readers import CaptionFile, read_captions
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.detect import METADATA_FILES
from varicap.captions.readers.records import SPLITS
from varicap.core.errors import VaricapError, warn
from varicap.core.files import StrPath, writing_to
from varicap.core.options import takes
from varicap.core.ownership import locked
from varicap.core.processes import join_group
from varicap.core.progress import say
from varicap.datasets.dataset import PROBLEMS
from varicap.datasets.encoders.encoder import (
    DEFAULT_ENCODER,
    DEFAULT_GRID,
    DEFAULT_WIDTH,
    DETECTIONS,
    PIXELS,
    EncoderSpec,
)
from varicap.datasets.encoders.loading import load_encoder, pinned
from varicap.datasets.extraction import encode_photos, help_encode
from varicap.datasets.prepare import checks, unpacking, writing
from varicap.datasets.prepare.categories import add_categories
from varicap.datasets.prepare.entries import Entry, Problems
from varicap.datasets.prepare.feature_files import open_feature_files
from varicap.datasets.prepare.options import PrepareOptions, PrepareResult
from varicap.datasets.prepare.regions import copy_features
from varicap.datasets.prepare.splits import draw_splits
from varicap.datasets.store import FeatureStore, store_name
from varicap.text.tokenizer import check_tokenizer, choose_tokenizer
from varicap.text.vocabulary import Vocabulary, choose_min_count


@takes(PrepareOptions)
def prepare(options: PrepareOptions) -> PrepareResult:
    """Turn photos or ready-made features, with any captions, into a dataset, and summarise it.

    Everything is checked before anything is written. After an interruption, the same call
    continues the encoding.
    """
    folder, place, images = Path(options.out), options.captions, options.images
    check_tokenizer(options.tokenizer)
    spec = _encoder_spec(options)
    join_group().on_main(partial(writing.check_destination, folder, overwrite=options.overwrite))
    if images is None and options.features is None:
        columns = ColumnNames(
            image=options.image_column, caption=options.caption_column, needed=False
        )
        if shards := unpacking.shards_at(place, columns, options.exclude):
            if options.split_column is not None:
                cause = "The splits of shards come from their names, or are drawn."
                raise VaricapError(cause, "leave out {split_column}")
            _check_sources(Path(), None, options.boxes)
            with writing_to(folder):
                (beside := folder.absolute().parent).mkdir(parents=True, exist_ok=True)
                staging = TemporaryDirectory(prefix=".varicap-unpacking-", dir=beside)
            with staging as unpacked:
                source = unpacking.unpack(place, shards, Path(unpacked))
                return _prepare(
                    replace(options, exclude=()), source, unpacked, spec, is_unpacked=True
                )
        images = _own_photo_folder(Path(place))
    _check_sources(images, options.features, options.boxes)
    source = read_captions(
        place,
        image_column=options.image_column,
        caption_column=options.caption_column,
        split_column=options.split_column,
        captions_needed=False,
    )
    return _prepare(options, source, images, spec)


def _prepare(
    options: PrepareOptions,
    source: CaptionFile,
    images: StrPath | None,
    spec: EncoderSpec | None,
    *,
    is_unpacked: bool = False,
) -> PrepareResult:
    folder, features, group = Path(options.out), options.features, join_group()
    check_destination = partial(writing.check_destination, folder, overwrite=options.overwrite)
    feature_files = None if features is None else open_feature_files(Path(features))
    box_files = None if options.boxes is None else open_feature_files(Path(options.boxes))
    problems = Problems()
    listed = checks.taking_part(source, options.exclude, problems)
    total = len(listed) + len(problems.skipped)
    tokenizer = choose_tokenizer(options.tokenizer, [c for each in listed for c in each.captions])
    unreadable = "unusable sample" if is_unpacked else "unusable text file"
    entries = checks.check_captions(source, listed, tokenizer, problems, unreadable)
    slips = 0 if source.path.is_dir() else math.ceil(options.max_skipped * total)
    checks.check_uncaptioned(entries, problems, has_photos=images is not None, slips=slips)
    if images is not None:
        with_files = [each for each in entries if each.file_name] if is_unpacked else entries
        checks.check_photos(with_files, Path(images), problems)
    photo_folder = None if images is None else Path(images)
    if is_unpacked:
        photo_folder = folder / unpacking.UNPACKED
    if feature_files is not None:
        checks.check_features(entries, feature_files, box_files, spec, problems)
    checks.check_copies(entries, problems)
    problems.refuse_if_serious(total, strict=options.strict, max_skipped=options.max_skipped)
    entries = [entry for entry in entries if entry.id not in problems.skipped]
    if problems.found:
        warn(f"These are left out, and listed in {folder / PROBLEMS}:\n{problems.listing()}")
    sizes = _settle_splits(entries, options.seed)
    labels = options.categories
    if labels := [labels] if isinstance(labels, str | os.PathLike) else list(labels):
        add_categories(entries, labels)
    vocabulary, min_count = _build_vocabulary(entries, options.min_count)

    # A pretrained captioner brings its own encoder, and would never read these features.
    unasked = (options.encoder, options.detector, features, options.device, group.size)
    fill: Callable[[Path], FeatureStore] | None
    if unasked == (None, None, None, "auto", 1):
        fill = None
        say("Keep the photos: they are encoded when a model first needs their features.")
    elif feature_files is not None:
        fill = partial(
            copy_features, entries=entries, spec=spec, features=feature_files, boxes=box_files
        )
    else:
        assert spec is not None and photo_folder
        photos = [photo_folder.absolute() / str(entry.photo) for entry in entries]
        spec = pinned(spec)
        model = load_encoder(spec, options.device)
        fill = partial(encode_photos, photos=photos, spec=spec, encoder=model, group=group)

    def write() -> int:
        with writing_to(folder, resumable=True):
            stores = writing.begin(folder, store_name(spec) if fill else None)
            if is_unpacked:
                unpacking.move_in(source.path, folder, [str(each.photo) for each in entries])
            store = fill(stores / store_name(spec)) if fill else spec
        assert store is not None
        if isinstance(store, FeatureStore) and spec and spec.detects and not labels:
            for entry, found in zip(entries, store.detected_categories(), strict=True):
                entry.categories = sorted(set(found))
        writing.finish(
            folder,
            entries,
            store=store,
            vocabulary=vocabulary,
            tokenizer=tokenizer,
            photo_folder=photo_folder,
            problems=problems,
        )
        return store.width if isinstance(store, FeatureStore) else DEFAULT_WIDTH

    with group.holding(locked(folder, writing.DATASET)):
        group.on_main(check_destination)  # again, since the checks took a while
        if feature_files is None and not group.is_main:
            help_encode(photos, model, group)
        # Not `on_main`: a main process that fails halfway is out of step, and must end the job.
        width = group.gather(write() if group.is_main else 0)[0]
    return {
        "dataset": str(folder),
        "images": len(entries),
        "captions": sum(len(entry.captions) for entry in entries),
        "splits": sizes,
        "vocabulary": len(vocabulary.words),
        "min_count": min_count,
        "encoder": None if spec is None else spec.to_json(),
        "width": width,
        "skipped": len(problems.skipped),
    }


def _own_photo_folder(captions: Path) -> Path | None:
    """The photos' folder, for the formats that keep the captions in it."""
    if captions.name.lower() in METADATA_FILES:
        return captions.parent
    return captions if captions.is_dir() else None


def _check_sources(images: StrPath | None, features: StrPath | None, boxes: StrPath | None) -> None:
    if images is None and features is None:
        raise VaricapError("There are no images.", "name {images:DIR}", "{features:PATH}")
    if images is not None and not Path(images).is_dir():
        raise VaricapError(f"{images} is not a folder.", "give {images} the photos' folder")
    if boxes is not None and features is None:
        raise VaricapError("Boxes describe ready-made features.", "pass {features} too")


def _encoder_spec(options: PrepareOptions) -> EncoderSpec | None:
    name, grid = options.encoder, options.grid
    if options.detector is not None:
        for other in ("features", "encoder", "grid"):
            if getattr(options, other) is not None:
                raise VaricapError("A detector makes the regions itself.", f"leave out {{{other}}}")
        return EncoderSpec(_findable(options.detector), 1, DETECTIONS)
    if name is None and options.features is not None:
        if grid is not None:
            raise VaricapError("A grid of features needs its encoder.", "name it with {encoder}")
        return None
    return EncoderSpec(_findable(name or DEFAULT_ENCODER), DEFAULT_GRID if grid is None else grid)


def _findable(model: StrPath) -> str:
    """Name a model's folder so that a run finds it from any working directory."""
    return str(Path(model).resolve() if model != PIXELS and Path(model).is_dir() else model)


def _settle_splits(entries: Sequence[Entry], seed: int) -> dict[str, int]:
    drawn = not any(entry.split for entry in entries)
    if drawn:
        draw_splits(entries, seed)
    sizes = {name: sum(entry.split == name for entry in entries) for name in SPLITS}
    if drawn:
        shares = ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        say(f"No splits are given, so seed {seed} split the images: {shares}.")
    if not sizes["train"]:
        warn("No image is in the train split, so this dataset serves only for evaluation.")
    elif not sizes["val"]:
        warn("No image is in the val split, so training can't be validated.")
    return sizes


def _build_vocabulary(entries: Sequence[Entry], min_count: int | None) -> tuple[Vocabulary, int]:
    training = [entry for entry in entries if entry.split == "train"]
    texts = [text for entry in training for text in entry.words]
    min_count = min_count or choose_min_count(map(str.split, texts))
    vocabulary = Vocabulary.build(map(str.split, texts), min_count)
    if texts and not vocabulary.words:
        raise VaricapError(f"No training word occurs {min_count} times.", "lower {min_count}")
    return vocabulary, min_count
