"""Features that a model brings its own encoder for, kept in the dataset one split at a time."""

import copy
from collections.abc import Mapping
from pathlib import Path

from varicap.data.dataset import STORES, Dataset
from varicap.data.encoders.encoder import Encoder, EncoderSpec
from varicap.data.extraction import encode_photos, help_encode
from varicap.data.store import MANIFEST, PROGRESS, FeatureStore, store_name
from varicap.errors import VaricapError, counted
from varicap.ownership import locked
from varicap.processes import ProcessGroup


def with_encoded_photos(
    dataset: Dataset,
    spec: EncoderSpec,
    encoder: Encoder,
    counts: Mapping[str, int | None],
    group: ProcessGroup,
) -> Dataset:
    """A view of `dataset` that reads `spec`'s features, for the first `counts` of some splits."""
    places: dict[int, tuple[FeatureStore, int]] = {}
    for split, count in counts.items():
        images = dataset.split(split).tolist()
        path = dataset.path / STORES / f"{store_name(spec)}-{split}"
        if images[:count] != images and not group.on_main((path / MANIFEST).exists):
            images, path = images[:count], path.with_name(f"{path.name}-{count}")
        if images:
            if not group.on_main((path / MANIFEST).exists):
                _encode(path, photos_of(dataset, images, spec.name), spec, encoder, group)
            store = FeatureStore(path)
            places |= {image: (store, place) for place, image in enumerate(images)}
    view = copy.copy(dataset)
    view.regions = lambda image: places[image][0][places[image][1]]
    return view


def photos_of(dataset: Dataset, images: list[int], reader: str) -> list[Path]:
    photos = [photo for image in images if (photo := dataset.photo(image))]
    if len(photos) < len(images):
        raise VaricapError(
            f"{reader} reads photos, and {dataset.path} has only features. Prepare it from photos."
        )
    if missing := [photo for photo in photos if not photo.is_file()]:
        raise VaricapError(
            f"{dataset.path} has lost {counted(len(missing), 'photo')}, such as {missing[0]}. If "
            "they have moved, correct photo_folder in its dataset.json."
        )
    return [photo.resolve() for photo in photos]


def _encode(
    path: Path, photos: list[Path], spec: EncoderSpec, encoder: Encoder, group: ProcessGroup
) -> None:
    with group.holding(locked(path)):
        if group.is_main:
            encode_photos(path, photos, spec, encoder, group)
            (path / PROGRESS).unlink()
        else:
            help_encode(photos, encoder, group)
        group.gather(None)
