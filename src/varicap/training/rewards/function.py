"""A plain function of captions, photos and references as a reward."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from varicap.core.errors import ItemError, VaricapError, counted, excerpt
from varicap.datasets.dataset import Example
from varicap.photos.decoding import load_photo
from varicap.text.caption import Caption
from varicap.training.rewards.reward import Rewards


class FunctionReward:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise VaricapError(f"The reward {name} must be a function.")
        self._name, self._function = name, function
        parameters = inspect.signature(function).parameters
        self._takes_ids = any(
            p.name == "ids" or p.kind is p.VAR_KEYWORD for p in parameters.values()
        )

    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        texts = [caption.text for each in captions for caption in each]
        owners = [example for example, each in zip(examples, captions, strict=True) for _ in each]
        references = [[each.text for each in example.references] for example in owners]
        context = {"ids": [example.id for example in owners]} if self._takes_ids else {}
        try:
            given = self._function(texts, _Photos(owners), references, **context)
            values = np.asarray(given.tolist() if hasattr(given, "tolist") else given, float)
        except ItemError as error:  # from loading a photo, which is no fault of the function's
            raise VaricapError(error.cause, "then continue with {resume:True}") from error
        except Exception as error:  # whatever the user's function raises
            raise self._failure(f"raised {type(error).__name__}: {error}") from error
        if values.shape != (len(owners),):
            wanted = counted(len(owners), "caption")
            raise self._failure(f"gave {excerpt(given)}, and not one number for each of {wanted}")
        if not (finite := np.isfinite(values)).all():
            place = int(finite.argmin())
            raise self._failure(f"gave {values[place]} for image {excerpt(owners[place].id)}")
        return Rewards(values, values)

    def _failure(self, what: str) -> VaricapError:
        return VaricapError(
            f"The reward {self._name} {what.rstrip('.')}. The last checkpoint is unharmed.",
            "put that right, and continue with {resume:True}",
        )


def photo_of(example: Example) -> Path:
    if example.photo is None:
        raise VaricapError("A reward needs the photos. Run `varicap prepare` with `--images`.")
    return example.photo


class _Photos(Sequence[Image.Image]):
    """A sequence of photos, each loaded only if it is used."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples, self._load = examples, cache(load_photo)

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        return self._load(photo_of(self._examples[place]))
