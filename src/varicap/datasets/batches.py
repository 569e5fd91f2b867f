"""Images and captions as padded tensors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from varicap.core.devices import send
from varicap.datasets.dataset import Dataset, Example
from varicap.datasets.store import Regions
from varicap.text.caption import BOUNDARY, Caption, TokenCodec

T = TypeVar("T")

_REGION_BLOCK = 16


@dataclass(frozen=True)
class Images:
    features: Tensor  # [images, regions, width]
    boxes: Tensor  # [images, regions, 4], zero where there are none
    mask: Tensor  # [images, regions], false on padding

    @classmethod
    def stack(cls, images: Sequence[Regions]) -> Self:
        counts = np.array([len(features) for features, _ in images])
        shape = (len(images), counts.max())
        all_features = np.zeros((*shape, images[0][0].shape[1]), images[0][0].dtype)
        all_boxes = np.zeros((*shape, 4), np.float32)
        for row, (features, boxes) in enumerate(images):
            all_features[row, : len(features)] = features
            if boxes is not None:
                all_boxes[row, : len(boxes)] = boxes
        mask = np.arange(shape[1]) < counts[:, None]
        return cls(*map(torch.from_numpy, (all_features, all_boxes, mask)))

    @classmethod
    def read(cls, dataset: Dataset, indices: Iterable[int]) -> Self:
        return cls.stack([dataset.regions(index) for index in indices])

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.features[rows], self.boxes[rows], self.mask[rows])

    def to(self, device: torch.device) -> Self:
        return type(self)(*(send(each, device) for each in (self.features, self.boxes, self.mask)))


@dataclass(frozen=True)
class TokenBatch:
    """Several captions for each image. One that was cut off has no closing boundary."""

    tokens: Tensor  # [images, captions, length]
    mask: Tensor  # [images, captions, length], true on words and the closing boundary
    noise: Tensor | None = None  # [images, captions, length, noise width]: see `Captioner`
    log_probs: Tensor | None = None  # [images, captions], under the model that wrote them

    @classmethod
    def encode(
        cls, images: Sequence[Sequence[Caption]], vocabulary: TokenCodec, max_length: int
    ) -> Self:
        """Encode each image's captions. One with fewer than the others gets rows of padding."""
        encoded = [[vocabulary.encode(each)[:max_length] for each in image] for image in images]
        length = min(max_length, 1 + max(len(ids) for image in encoded for ids in image))
        tokens = np.full((len(images), max(map(len, images)), length), BOUNDARY)
        mask = np.zeros(tokens.shape, bool)
        for row, image in enumerate(encoded):
            for slot, ids in enumerate(image):
                tokens[row, slot, : len(ids)] = ids
                mask[row, slot, : len(ids) + 1] = True
        return cls(torch.from_numpy(tokens), torch.from_numpy(mask))

    def decode(self, vocabulary: TokenCodec) -> list[list[Caption]]:
        images = zip(self.tokens.tolist(), self.complete.tolist(), strict=True)
        captions = [list(map(vocabulary.decode, *image)) for image in images]
        if self.log_probs is None:
            return captions
        return [
            [each._replace(log_probability=value) for each, value in zip(*image, strict=True)]
            for image in zip(captions, self.log_probs.tolist(), strict=True)
        ]

    @property
    def inputs(self) -> Tensor:
        """The token before each one."""
        return pad(self.tokens[..., :-1], (1, 0), value=BOUNDARY)

    @property
    def complete(self) -> Tensor:
        """[images, captions]: whether the caption ended by itself."""
        return (self.mask & (self.tokens == BOUNDARY)).any(-1)

    def replace(self, images: Tensor, others: "TokenBatch") -> Self:
        """These captions, with those of `images` exchanged for `others` of the same shape."""
        noise = None
        if self.noise is not None and others.noise is not None:
            noise = self.noise.index_put((images,), others.noise)
        tokens = self.tokens.index_put((images,), others.tokens)
        return type(self)(tokens, self.mask.index_put((images,), others.mask), noise)

    def to(self, device: torch.device) -> Self:
        noise = None if self.noise is None else send(self.noise, device)
        return type(self)(send(self.tokens, device), send(self.mask, device), noise)


@dataclass(frozen=True)
class Batch:
    images: Images
    references: TokenBatch
    examples: Sequence[Example]  # with the references whole, as text and as words
    noise: Tensor | None = None  # [images, length, width], if all of an image's samples share it

    @classmethod
    def read(
        cls, dataset: Dataset, indices: Sequence[int], vocabulary: TokenCodec, max_length: int
    ) -> Self:
        examples = [dataset.example(index) for index in indices]
        references = TokenBatch.encode([e.references for e in examples], vocabulary, max_length)
        return cls(Images.read(dataset, indices), references, examples)

    def to(self, device: torch.device) -> Self:
        return type(self)(self.images.to(device), self.references.to(device), self.examples)

    def padded(self, length: int) -> Self:
        """Return it in one of a few shapes: with captions of `length`, and regions in blocks."""
        images, captions = self.images, self.references
        regions, words = -images.mask.shape[1] % _REGION_BLOCK, length - captions.mask.shape[2]
        features, boxes = (pad(x, (0, 0, 0, regions)) for x in (images.features, images.boxes))
        tokens = pad(captions.tokens, (0, words), value=BOUNDARY)
        return replace(
            self,
            images=Images(features, boxes, pad(images.mask, (0, regions))),
            references=TokenBatch(tokens, pad(captions.mask, (0, words))),
        )

    def repeated(self, count: int) -> Self:
        """Return each image so many times in a row, with its references."""
        rows = torch.arange(len(self.images), device=self.images.mask.device)
        rows = rows.repeat_interleave(count)
        references = TokenBatch(self.references.tokens[rows], self.references.mask[rows])
        examples = [example for example in self.examples for _ in range(count)]
        return type(self)(self.images[rows], references, examples)


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def masked_mean(regions: Tensor, mask: Tensor) -> Tensor:
    return (regions * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
