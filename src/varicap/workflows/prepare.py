"""`prepare`: caption files and photos or features in, a dataset folder out."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from varicap.data import checks, writing
from varicap.data.categories import add_categories
from varicap.data.dataset import PROBLEMS
from varicap.data.encoders import DEFAULT_ENCODER, DEFAULT_GRID, PIXELS, EncoderSpec, load_encoder
from varicap.data.entries import Entry, Problems
from varicap.data.extraction import copy_features, encode_photos, help_encode
from varicap.data.feature_files import open_feature_files
from varicap.data.splits import draw_splits
from varicap.data.store import FeatureStore, store_name
from varicap.errors import VaricapError, warn
from varicap.files import StrPath, locked
from varicap.progress import say
from varicap.team import join_team
from varicap.text.readers import read_captions
from varicap.text.readers.detect import METADATA_FILES
from varicap.text.readers.records import SPLITS
from varicap.text.tokenizer import find_tokenizer
from varicap.text.vocabulary import Vocabulary


def prepare(
    captions: StrPath,
    *,
    out: StrPath,
    images: StrPath | None = None,
    features: StrPath | None = None,
    boxes: StrPath | None = None,
    categories: StrPath | Iterable[StrPath] = (),
    encoder: StrPath | None = None,
    grid: int | None = None,
    device: str = "auto",
    image_column: str | None = None,
    caption_column: str | None = None,
    split_column: str | None = None,
    tokenizer: str = "ptb",
    min_count: int | None = None,
    seed: int = 0,
    max_skipped: float = 0.1,
    strict: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Turn captions and photos, ready-made features or both into a dataset, and summarise it.

    Everything is checked before anything is written. After an interruption, the same call
    continues the encoding.

    Args:
        captions: A caption file, or a folder with a metadata file or a .txt beside each photo.
        out: The dataset folder to write.
        images: The folder that holds the photos, at any depth.
        features: Ready-made features: a folder of .npz or .npy files, bottom-up TSV, or HDF5.
        boxes: The regions' boxes, where they are not inside the features.
        categories: Files with the objects in each image, which `gmm-cvae` uses.
        encoder: A hub id, a model folder or "pixels". Default: SigLIP 2. With ready-made
            features, the encoder that made them, so that runs can caption new photos.
        grid: The encoder's patches are averaged to this many cells a side. Default: 4.
        device: Where to encode: auto, cpu, cuda, cuda:1 and so on.
        image_column: The column or key that names the image, if its name is unusual.
        caption_column: The column or key of the captions, if its name is unusual.
        split_column: The column or key of the split, if its name is unusual.
        tokenizer: ptb, or characters for scripts without spaces.
        min_count: Rarer training words are left out of the vocabulary. Default: 5, or less for
            a small dataset.
        seed: Decides the split, where the captions give none.
        max_skipped: The share of images that may be skipped for problems.
        strict: Refuse any problem instead of skipping it.
        overwrite: Replace a dataset that is already at out.
    """
    folder = Path(out)
    if images is None and features is None:
        images = _own_photo_folder(Path(captions))
    _check_options(images, features, boxes, min_count, max_skipped)
    find_tokenizer(tokenizer)
    spec = _encoder_spec(encoder, grid, ready_made=features is not None)
    team = join_team()
    check_destination = partial(writing.check_destination, folder, overwrite=overwrite)
    team.on_leader(check_destination)

    source = read_captions(
        captions,
        image_column=image_column,
        caption_column=caption_column,
        split_column=split_column,
    )
    feature_files = None if features is None else open_feature_files(Path(features))
    box_files = None if boxes is None else open_feature_files(Path(boxes))
    problems = Problems()
    entries = checks.check_captions(source, tokenizer, problems)
    if images is not None:
        checks.check_photos(entries, Path(images), problems)
    if feature_files is not None:
        checks.check_features(entries, feature_files, box_files, spec, problems)
    problems.refuse_if_serious(len(entries), strict=strict, max_skipped=max_skipped)
    entries = [entry for entry in entries if entry.id not in problems.skipped]
    if problems.found:
        warn(f"These are left out, and listed in {folder / PROBLEMS}:\n{problems.listing()}")
    sizes = _settle_splits(entries, seed)
    if labels := [categories] if isinstance(categories, str | os.PathLike) else list(categories):
        add_categories(entries, labels)
    vocabulary, min_count = _build_vocabulary(entries, min_count)

    fill: Callable[[Path], FeatureStore]
    if feature_files is not None:
        fill = partial(
            copy_features, entries=entries, spec=spec, features=feature_files, boxes=box_files
        )
    else:
        assert spec is not None and images is not None
        photos = [Path(images).absolute() / str(entry.photo) for entry in entries]
        model = load_encoder(spec, device)
        fill = partial(encode_photos, photos=photos, spec=spec, encoder=model, team=team)

    def write() -> int:
        try:
            store = fill(writing.begin(folder, store_name(spec)))
        except OSError as error:
            raise VaricapError(
                f"Cannot write {folder}: {error.strerror or error}. Put that right, and run the "
                "same command again to continue."
            ) from error
        writing.finish(
            folder,
            entries,
            store=store,
            vocabulary=vocabulary,
            tokenizer=tokenizer,
            photo_folder=None if images is None else Path(images),
            problems=problems,
        )
        return store.width

    with ExitStack() as held:
        team.on_leader(lambda: held.enter_context(locked(folder)))
        team.on_leader(check_destination)  # again, since the checks took a while
        if feature_files is None and not team.leads:
            help_encode(photos, model, team)
        # Not `on_leader`: a leader that fails halfway is out of step, and must end the job.
        width = team.gather(write() if team.leads else 0)[0]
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


def _check_options(
    images: StrPath | None,
    features: StrPath | None,
    boxes: StrPath | None,
    min_count: int | None,
    max_skipped: float,
) -> None:
    if images is None and features is None:
        raise VaricapError("Name the photos with --images DIR, or features with --features PATH.")
    if images is not None and not Path(images).is_dir():
        raise VaricapError(f"{images} is not a folder. Give --images the folder of the photos.")
    if boxes is not None and features is None:
        raise VaricapError("--boxes describes ready-made features. Pass --features too.")
    if min_count is not None and min_count < 1:
        raise VaricapError(f"--min-count must be at least 1, not {min_count}.")
    if not 0 <= max_skipped <= 1:
        raise VaricapError(f"--max-skipped is a share from 0 to 1, not {max_skipped}.")


def _encoder_spec(
    name: StrPath | None, grid: int | None, *, ready_made: bool
) -> EncoderSpec | None:
    if name is None and ready_made:
        if grid is not None:
            raise VaricapError("With --features, --grid needs the --encoder that made them.")
        return None
    if name is not None and name != PIXELS and Path(name).is_dir():
        name = Path(name).resolve()  # a run must find it from any working directory
    return EncoderSpec(str(name or DEFAULT_ENCODER), DEFAULT_GRID if grid is None else grid)


def _settle_splits(entries: Sequence[Entry], seed: int) -> dict[str, int]:
    drawn = not any(entry.split for entry in entries)
    if drawn:
        draw_splits(entries, seed)
    sizes = {name: sum(entry.split == name for entry in entries) for name in SPLITS}
    if drawn:
        shares = ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        say(f"The captions give no splits, so seed {seed} split the images: {shares}.")
    if not sizes["train"]:
        warn("No image is in the train split, so this dataset serves only for evaluation.")
    elif not sizes["val"]:
        warn("No image is in the val split, so training can't be validated.")
    return sizes


def _build_vocabulary(entries: Sequence[Entry], min_count: int | None) -> tuple[Vocabulary, int]:
    training = [entry for entry in entries if entry.split == "train"]
    min_count = min_count or writing.choose_min_count(training)
    captions = (text.split() for entry in training for text in entry.words)
    vocabulary = Vocabulary.build(captions, min_count)
    if training and not vocabulary.words:
        raise VaricapError(f"No training word occurs {min_count} times. Lower --min-count.")
    return vocabulary, min_count
