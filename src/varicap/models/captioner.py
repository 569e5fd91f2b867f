"""What objectives, decoders and runs may ask of a model."""

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from typing_extensions import TypeVar

from varicap.core.devices import is_kept_busy
from varicap.core.errors import VaricapError, warn
from varicap.core.graphs import Graphs, has_fixed_shapes
from varicap.core.options import Options
from varicap.core.processes import ProcessGroup
from varicap.datasets.batches import Images, TokenBatch, masked_mean
from varicap.datasets.dataset import VOCABULARY, Dataset
from varicap.datasets.encoders.loading import load_encoder
from varicap.models.blueprint import Blueprint, FeatureShape
from varicap.models.latents import Latents
from varicap.models.photo_reader import FeatureReader, PhotoReader
from varicap.text.caption import TokenCodec
from varicap.text.style import Style
from varicap.text.vocabulary import Vocabulary

Encoded = Sized  # whatever `Captioner.encode` gives; its length is the number of images


@dataclass(frozen=True)
class Loss:
    """A value to minimise, and figures to log about it."""

    value: Tensor
    statistics: dict[str, Tensor] = field(default_factory=dict)
    tokens: Tensor | int = 1  # what `value` is a mean over: its weight among microbatches

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(self.value + other.value, self.statistics | other.statistics, self.tokens)

    def __rmul__(self, weight: float) -> "Loss":
        return Loss(weight * self.value, self.statistics, self.tokens)


class DecodeState(ABC):
    """What a model remembers of the captions that it is writing, one row for each."""

    @abstractmethod
    def select(self, rows: Tensor) -> None:
        """Go on with these rows, in this order. A row may be left out or repeated."""

    def reorder(self, parents: Tensor) -> None:
        """Do as `select`, where each row's parent belongs to the same image as the row."""
        self.select(parents)


def unfinished_rows(finished: Tensor) -> Tensor:
    """The rows to `select`. The last ones fill the gaps, so that few have to move."""
    count = len(finished) - int(finished.sum())
    gaps = finished[:count].nonzero()[:, 0]
    fillers = count + (~finished[count:]).nonzero()[:, 0]
    return torch.arange(count, device=finished.device).index_put((gaps,), fillers)


def moved_rows(rows: Tensor) -> Tensor:
    """The places to which `select` brings another row than they had."""
    return (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]


def grid_cells(images: Tensor, count: int) -> tuple[Tensor, int]:
    """Each row's cell in a grid that has a line for each of `count` images, and its width."""
    ranks = (images[:, None] == torch.arange(count, device=images.device)).cumsum(0)
    width = int(ranks[-1].max())
    return images * width + ranks.gather(1, images[:, None])[:, 0] - 1, width


def to_grid(x: Tensor, cells: Tensor, rows: int, columns: int) -> Tensor:
    """Lay `x` out in the grid, with zeros in the other cells."""
    grid = x.new_zeros(rows * columns, *x.shape[1:]).index_copy_(0, cells, x)
    return grid.view(rows, columns, *x.shape[1:])


def from_grid(grid: Tensor, cells: Tensor) -> Tensor:
    return grid.flatten(0, 1).index_select(0, cells)


MemoryT = TypeVar("MemoryT", bound=Encoded, default=Any)
StateT = TypeVar("StateT", bound=DecodeState, default=Any)
WorkT = TypeVar("WorkT", bound=Callable[..., object])


def replayable(work: WorkT) -> WorkT:
    """Mark a function of a model as fit for a CUDA graph, under the rules of `core/graphs.py`."""

    def on_model(model: "Captioner", args: tuple[object, ...], named: dict[str, object]) -> object:
        return work(model, *args, **named)

    @wraps(work)
    def call(model: "Captioner", *args: object, **named: object) -> object:
        # A graph draws from torch's own generator alone.
        has_own_stream = any(isinstance(each, torch.Generator) for each in (*args, *named.values()))
        if not model.replays or has_own_stream or has_fixed_shapes():
            return work(model, *args, **named)
        return model.graphs.run(on_model, model, model.mode, args, named)

    return cast(WorkT, call)


class Captioner(nn.Module, ABC, Generic[MemoryT, StateT]):
    """The base of all models, which implement `encode`, `start`, `step` and `score`.

    The defaults suit a model that is built as `cls(options, shape, vocabulary)`, and learns from a
    dataset's features and words.

    A model with latent variables sets `latents`.
    """

    options_type: ClassVar[type[Options]] = Options
    description_width: int  # see `describe`
    latents = Latents(width=0)
    style: Style = "plain"  # of its captions, unless another is asked for
    batch_divisor = 1  # decoding batches are made smaller by this factor
    is_approximate = False  # see `approximate`
    follows_prompts = False  # whether it is a chat model that no tuning has tied to one prompt
    same_on_any_threads = False  # whether its results don't depend on how many there are
    writes_sets = False  # whether its places in turn are how it captions, and how it is rewarded
    logit_scale = 1.0
    scales_logits: ClassVar = False  # whether `step` and `score` heed `logit_scale`
    _anchor: Tensor

    def __init__(self, vocabulary: TokenCodec, max_length: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.max_length = max_length  # in tokens, the closing boundary included
        self.graphs = Graphs()
        self.register_buffer("_anchor", torch.empty(0), persistent=False)

    @abstractmethod
    def encode(self, images: Images) -> MemoryT:
        """Compute all that the captions of an image can share."""

    @abstractmethod
    def start(self, memory: MemoryT, n: int) -> StateT:
        """The state of `n` empty captions for the first image, `n` for the second, and so on."""

    @abstractmethod
    def step(self, state: StateT, inputs: Tensor, noise: Tensor) -> Tensor:
        """Add a token to each row, at first `BOUNDARY`, and give logits [rows, ids] of the next."""

    @abstractmethod
    def score(self, memory: MemoryT, captions: TokenBatch) -> Tensor:
        """Log-probabilities [images, captions] under the same distribution that `step` gives."""

    def likelihood_loss(
        self, memory: MemoryT, references: TokenBatch, smoothing: float = 0
    ) -> Loss:
        """The mean cross-entropy of references, and any further loss that the model trains with."""
        if smoothing:
            raise VaricapError("This model has no label smoothing.", "leave out {label_smoothing}")
        tokens = references.mask.sum()
        loss = -self.score(memory, references).sum() / tokens
        return Loss(loss, {"cross_entropy": loss.detach()}, tokens)

    def repeated(self, memory: MemoryT, images: Images) -> MemoryT:
        """Encode `images`, which are those of `memory`, each equally often in a row."""
        return self.encode(images)

    def latent_loss(self, memory: MemoryT, references: TokenBatch) -> Loss:
        """The part of `likelihood_loss` that reinforcement learning keeps."""
        return Loss(self._anchor.new_zeros(()))

    def describe(self, images: Images) -> Tensor:
        """[images, description_width]: a vector of each image that training doesn't change."""
        mean = masked_mean(images.features.to(self.dtype), images.mask)
        return layer_norm(mean, mean.shape[1:])

    def most_rows(self, memory: MemoryT) -> int:
        """How many captions can be in the making at once, where a decoder has the choice."""
        return sys.maxsize

    def approximate(self) -> None:
        """From now on only decode, by any approximation that changes little. It can't be undone."""

    def with_max_tokens(self, count: int) -> Self:
        """The same model, with the same weights, and captions of at most `count` tokens."""
        if count > self.max_length:
            raise VaricapError(
                f"This model writes at most {self.max_length} tokens.", "lower {max_tokens}"
            )
        limited = copy.copy(self)
        limited.max_length = count
        return limited

    def sharpened(self, logit_scale: float) -> Self:
        """The same model, with the same weights, whose `step` and `score` scale their logits."""
        if logit_scale != 1 and not self.scales_logits:
            raise VaricapError("This model can't scale its logits.", "pass {logit_scale:1}")
        sharp = copy.copy(self)
        sharp.logit_scale = logit_scale
        return sharp

    def _scaled(self, logits: Tensor) -> Tensor:
        return logits if self.logit_scale == 1 else self.logit_scale * logits

    def frozen_copy(self) -> Self:
        return copy.deepcopy(self).requires_grad_(False).eval()

    def untuned_copy(self) -> Self:
        """A frozen copy of the pretrained model that this one was tuned from."""
        raise VaricapError("This model was never pretrained.", "pass {off_policy_sampler:frozen}")

    def compile_layers(self) -> None:
        """Pass the layers that gain from it through `torch.compile`."""
        warn("Compiling has no effect on this model, so it trains as usual.")

    @classmethod
    def plan(cls, name: str, options: Options, dataset: Dataset) -> Blueprint:
        """Describe a new model for `dataset`."""
        shape = FeatureShape.of(dataset)
        return Blueprint(name, options, dataset.tokenizer, shape, dataset.features.encoder)

    @classmethod
    def create(cls, blueprint: Blueprint, dataset: Dataset) -> Self:
        """A new model, ready for its first step of training."""
        build: Callable[..., Self] = cls
        return build(blueprint.options, blueprint.features, dataset.vocabulary)

    @classmethod
    def restore(cls, blueprint: Blueprint, folder: Path) -> Self:
        """The model that `save` wrote to `folder`, before its weights are loaded."""
        build: Callable[..., Self] = cls
        vocabulary = Vocabulary.load(folder / VOCABULARY, blueprint.tokenizer)
        return build(blueprint.options, blueprint.features, vocabulary)

    def save(self, folder: Path) -> None:
        """Write what `restore` needs."""
        if isinstance(self.vocabulary, Vocabulary):
            self.vocabulary.save(folder / VOCABULARY)

    def export(self, folder: Path) -> None:
        """Write the weights in a form that other tools load, if there is one."""

    def photo_reader(self, blueprint: Blueprint) -> PhotoReader:
        assert blueprint.encoder and blueprint.features
        encoder = load_encoder(blueprint.encoder, str(self.device))
        return FeatureReader(encoder, self.encode, self.device, blueprint.features.width)

    def with_features(
        self, dataset: Dataset, counts: Mapping[str, int | None], group: ProcessGroup
    ) -> Dataset:
        """`dataset` with the features that this model reads, for `counts` images of some splits."""
        return dataset

    def draw_noise(self, *shape: int, generator: torch.Generator | None = None) -> Tensor:
        """Draw [*shape, latents.width] random numbers."""
        return self.latents.draw(self._anchor, shape, generator)

    def tensor(self, values: ArrayLike) -> Tensor:
        return self._anchor.new_tensor(values)

    @property
    def is_replayable(self) -> bool:
        """Whether `start`, `step` and its `replayable` methods are fit for a CUDA graph."""
        return False

    @property
    def replays(self) -> bool:
        return is_kept_busy(self.device) and self.is_replayable

    @property
    def mode(self) -> tuple[object, ...]:
        """What tells the models that share these weights, and so these graphs, apart."""
        training = (each.training for each in (self, *self.children()))
        return self.max_length, self.logit_scale, *training

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Drop the graphs when `to` is called, as they hold the addresses of the old weights."""
        self.graphs = Graphs()
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def dtype(self) -> torch.dtype:
        return self._anchor.dtype
