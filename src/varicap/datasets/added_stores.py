"""Features that a model brings its own encoder for, kept in the dataset one split at a time."""

import copy
from collections.abc import Mapping

from varicap.core.processes import ProcessGroup
from varicap.datasets.dataset import STORES, Dataset
from varicap.datasets.encoders.encoder import Encoder, EncoderSpec
from varicap.datasets.extraction import fill_store
from varicap.datasets.store import MANIFEST, FeatureStore, store_name


def with_encoded_photos(
    dataset: Dataset,
    spec: EncoderSpec,
    encoder: Encoder,
    counts: Mapping[str, int | None],
    group: ProcessGroup,
) -> Dataset:
    """A view of `dataset` that reads a model's own features, for `counts` images of some splits."""
    places: dict[int, tuple[FeatureStore, int]] = {}
    for split, count in counts.items():
        images = dataset.split(split).tolist()
        path = dataset.path / STORES / f"{store_name(spec)}-{split}"
        if images[:count] != images and not group.on_main((path / MANIFEST).exists):
            images, path = images[:count], path.with_name(f"{path.name}-{count}")
        if images:
            if not group.on_main((path / MANIFEST).exists):
                fill_store(path, dataset.photos_of(images, spec.name), spec, encoder, group)
            store = FeatureStore(path)
            places |= {image: (store, place) for place, image in enumerate(images)}
    view = copy.copy(dataset)
    view.regions = lambda image: places[image][0][places[image][1]]
    view.stores = lambda: {store for store, _ in places.values()}
    return view
