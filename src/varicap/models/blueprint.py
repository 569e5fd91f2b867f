"""The description from which a model is built."""

from dataclasses import dataclass
from typing import Self

from varicap.core.options import Options
from varicap.datasets.dataset import Dataset
from varicap.datasets.encoders.encoder import EncoderSpec

SAMPLED_IMAGES = 2000  # of the training split, from which a new model's shape is chosen


@dataclass(frozen=True)
class FeatureShape:
    width: int
    has_boxes: bool
    whole_image_first: bool  # the first region is an embedding of the whole image

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        store = dataset.features
        boxes = (store[image][1] for image in dataset.training_sample(SAMPLED_IMAGES))
        whole_image_first = store.encoder is not None or all(
            each is not None and len(each) > 1 and each[0].tolist() == [0, 0, 1, 1]
            for each in boxes
        )
        return cls(store.width, store.has_boxes, whole_image_first)


@dataclass(frozen=True)
class Blueprint:
    """All that a run's manifest says about its model."""

    name: str
    options: Options
    tokenizer: str  # splits captions into the words that metrics compare
    features: FeatureShape | None  # what it needs of a dataset's features, if it reads them
    encoder: EncoderSpec | None  # turns a new photo into features
