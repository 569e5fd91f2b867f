"""Features that a model brings its own encoder for, kept in the dataset one split at a time."""

import copy
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from varicap.data.dataset import STORES, Dataset
from varicap.data.encoders import Encoder, EncoderSpec
from varicap.data.extraction import encode_photos, help_encode
from varicap.data.store import MANIFEST, PROGRESS, FeatureStore, store_name
from varicap.errors import VaricapError
from varicap.files import locked
from varicap.team import Team


def with_encoded_photos(
    dataset: Dataset,
    spec: EncoderSpec,
    encoder: Encoder,
    counts: Mapping[str, int | None],
    team: Team,
) -> Dataset:
    """A view of `dataset` that reads `spec`'s features, for the first `counts` of some splits."""
    places: dict[int, tuple[FeatureStore, int]] = {}
    for split, count in counts.items():
        images = dataset.split(split).tolist()
        path = dataset.path / STORES / f"{store_name(spec)}-{split}"
        if images[:count] != images and not team.on_leader((path / MANIFEST).exists):
            images, path = images[:count], path.with_name(f"{path.name}-{count}")
        if images:
            if not team.on_leader((path / MANIFEST).exists):
                _encode(path, _photos(dataset, images, spec), spec, encoder, team)
            store = FeatureStore(path)
            places |= {image: (store, place) for place, image in enumerate(images)}
    view = copy.copy(dataset)
    view.regions = lambda image: places[image][0][places[image][1]]
    return view


def _photos(dataset: Dataset, images: list[int], spec: EncoderSpec) -> list[Path]:
    photos = [photo for image in images if (photo := dataset.photo(image))]
    if len(photos) < len(images):
        raise VaricapError(
            f"{spec.name} reads photos, and {dataset.path} has only features. Prepare it with "
            "--images."
        )
    if missing := [photo for photo in photos if not photo.is_file()]:
        raise VaricapError(
            f"{len(missing):,} photos of {dataset.path} are gone, such as {missing[0]}. If they "
            "have moved, correct photo_folder in its dataset.json."
        )
    return [photo.resolve() for photo in photos]


def _encode(
    path: Path, photos: list[Path], spec: EncoderSpec, encoder: Encoder, team: Team
) -> None:
    with ExitStack() as held:
        team.on_leader(lambda: held.enter_context(locked(path)))
        if team.leads:
            encode_photos(path, photos, spec, encoder, team)
            (path / PROGRESS).unlink()
        else:
            help_encode(photos, encoder, team)
        team.gather(None)
