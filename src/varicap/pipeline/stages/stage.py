"""What a stage is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from varicap.pipeline.draft import Draft
from varicap.pipeline.models import (
    PhotoModel,
)

Stage = Callable[[list[Draft]], None]
Model = TypeVar("Model", bound=PhotoModel, covariant=True)


@dataclass(frozen=True)
class ModelStage(Generic[Model]):
    """A stage that shows photos to a model, from which a pipeline learns how to run it."""

    model: Model
