"""A pretrained vision-language model as a captioner, tuned through LoRA."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from varicap.core.devices import free_memory
from varicap.core.errors import VaricapError, warn
from varicap.core.options import Options, check, option
from varicap.core.processes import ProcessGroup
from varicap.datasets.added_stores import with_encoded_photos
from varicap.datasets.batches import Images, TokenBatch
from varicap.datasets.dataset import Dataset
from varicap.datasets.encoders.encoder import OWN_SHAPE_VECTORS, PROCESSOR_VECTORS, EncoderSpec
from varicap.models.blueprint import SAMPLED_IMAGES, Blueprint
from varicap.models.captioner import Captioner, Loss
from varicap.models.photo_reader import PhotoReader
from varicap.models.places import PLACES_HELP
from varicap.models.pretrained.places import Places
from varicap.pipeline.presets import ANSWER_TOKENS, DESCRIPTION_TOKENS, ONE_SENTENCE
from varicap.text.caption import BOUNDARY, FIRST_WORD, UNKNOWN
from varicap.text.subwords import Subwords

if TYPE_CHECKING:
    from varicap.models.pretrained.rows import Prompts, Rows

_MOST_TOKENS, _SHARE_OF_CAPTIONS_THAT_FIT = 512, 0.99

_NEVER = -100.0  # a logit that is as good as minus infinity, but survives label smoothing
# For the captions that are written at once.
_CACHE_BYTES, _SHARE_OF_A_GPU = 1 << 30, 0.3
_COPIES_OF_LOGITS = 5  # that drawing a token holds at once
_BLANK = Image.new("RGB", (64, 64))


@dataclass(frozen=True, kw_only=True)
class PretrainedOptions(Options):
    prompt: str | None = option(None, "What the model is told. By default, its family's prompt.")
    lora_rank: int = option(8, "Rank of the LoRA matrices.", at_least=1)
    max_tokens: int = option(
        0,
        f"Longest caption, in word pieces. 0 is {ONE_SENTENCE} for short English captions, and "
        "otherwise fits 99% of them. Above that number, a caption may have several sentences.",
        at_least=0,
        at_most=_MOST_TOKENS,
    )
    places: int = option(0, PLACES_HELP, at_least=0, at_most=64)
    # None is a run from before this option: plain, and one sentence at any length.
    style: Literal["sentence", "plain"] | None = option(
        "sentence", "sentence learns captions as written. plain learns their words."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_tokens:
            check("max_tokens", self.max_tokens, int, at_least=2)


class Pretrained(Captioner["Prompts", "Rows"]):
    """A pretrained network with an adapter, whose weights alone are trained and saved."""

    options_type = PretrainedOptions
    vocabulary: Subwords
    batch_divisor = 8
    scales_logits: ClassVar = True

    def __init__(self, blueprint: Blueprint, *, tuned: bool) -> None:
        from varicap.models.pretrained.network import Network  # transformers is slow to import

        options = blueprint.options
        assert isinstance(options, PretrainedOptions) and blueprint.encoder
        self.network = network = Network(blueprint.encoder, options.prompt or "")
        codec = Subwords(
            network.tokenizer,
            blueprint.tokenizer,
            after=network.last_prompt_token,
            as_written=options.style == "sentence",
            one_sentence=options.style is None or options.max_tokens <= ONE_SENTENCE,
            unseen=network.family.unseen_marks,
        )
        super().__init__(codec, options.max_tokens)
        self.style = options.style or "plain"
        self.follows_prompts = network.family.prompt_form == "chat" and not tuned
        self._encoder_spec = blueprint.encoder
        self._ends = network.end_tokens
        self._id_count = FIRST_WORD + network.token_count
        self._stops, self._banned = (
            torch.tensor([each for each in ids if each < self._id_count], dtype=torch.int64)
            for ids in (
                codec.sentence_ends,
                [UNKNOWN, *codec.special, *range(len(codec), self._id_count)],
            )
        )
        self._lora, self._adapter, self.weights = None, "", nn.ParameterDict()
        self.places = None
        if options.places:
            self.places = Places(options.places, options.max_tokens, network.embeddings)
            self.latents, self.writes_sets = self.places.latents, True
        self.to(network.module.device)
        if not network.is_listed:
            self._try_out()
        if tuned:
            from varicap.models.pretrained.lora import TUNED, Lora

            self._lora = Lora(network.module, network.family.lora, options.lora_rank)
            self._adapter, self.weights = TUNED, self._lora.weights(TUNED)

    @classmethod
    def blueprint(cls, name: str, options: Options, tokenizer: str) -> Blueprint:
        from varicap.core.hub import Repository
        from varicap.models.pretrained.loading import find_family

        assert isinstance(options, PretrainedOptions)
        revision = Repository("model", name).revision
        family = find_family(name, revision)
        if options.prompt is None:  # a run keeps its prompt, even if its family's changes
            options = replace(options, prompt=family.prompt)
        options = replace(options, max_tokens=options.max_tokens or ONE_SENTENCE)
        preprocessing = OWN_SHAPE_VECTORS if family.keeps_shape else PROCESSOR_VECTORS
        encoder = EncoderSpec(name, 1, preprocessing, revision)
        return Blueprint(name, options, tokenizer, None, encoder)

    @classmethod
    def untuned_blueprint(cls, name: str, prompt: str | None, tokenizer: str) -> Blueprint:
        """Leave a chat model room to answer the user's prompt, which may ask for sentences."""
        from varicap.models.pretrained.loading import find_family

        plain = cls.blueprint(name, PretrainedOptions(prompt=prompt), tokenizer)
        assert plain.encoder
        if prompt is None or find_family(name, plain.encoder.revision).prompt_form != "chat":
            return plain
        return replace(plain, options=PretrainedOptions(prompt=prompt, max_tokens=ANSWER_TOKENS))

    @classmethod
    def plan(cls, name: str, options: Options, dataset: Dataset) -> Blueprint:
        from varicap.models.pretrained.loading import token_counts

        assert isinstance(options, PretrainedOptions)
        if not (options.max_tokens or dataset.is_short_english):
            sample = dataset.training_sample(SAMPLED_IMAGES)
            counts = token_counts(name, [each for i in sample for each in dataset.captions(i)])
            fitting = int(np.quantile(counts, _SHARE_OF_CAPTIONS_THAT_FIT, method="higher")) + 1
            if fitting > _MOST_TOKENS:
                warn(f"Captions are cut at {_MOST_TOKENS} word pieces, the most that a run learns.")
            options = replace(options, max_tokens=min(max(fitting, ONE_SENTENCE), _MOST_TOKENS))
        return cls.blueprint(name, options, dataset.tokenizer)

    @classmethod
    def create(cls, blueprint: Blueprint, dataset: Dataset) -> Self:
        return cls(blueprint, tuned=True)

    @classmethod
    def restore(cls, blueprint: Blueprint, folder: Path) -> Self:
        return cls(blueprint, tuned=True)

    def encode(self, images: Images) -> "Prompts":
        self._use_own_adapter()
        return self.network.read_stored(images)

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self.network.shrink(photo)

    def read(self, photos: Sequence[Image.Image], prompts: Sequence[str | None]) -> "Prompts":
        self._use_own_adapter()
        return self.network.read(photos, prompts)

    def repeated(self, memory: "Prompts", images: Images) -> "Prompts":
        return replace(memory, copies=len(images) // len(memory))

    def start(self, memory: "Prompts", n: int) -> "Rows":
        return self.network.start(memory, n)

    def step(self, state: "Rows", inputs: Tensor, noise: Tensor) -> Tensor:
        if state.started:
            logits = self._write(state, inputs[:, None])[:, 0]
        else:
            state.latents = noise if self.places else None
            logits = state.prompts.logits[state.photos]
        first = torch.full_like(inputs, not state.started, dtype=torch.bool)
        state.started = True
        logits = self._as_ids(logits, state.latents, inputs)
        return self._rule_out(self._scaled(logits), inputs, first)

    def score(self, memory: "Prompts", captions: TokenBatch) -> Tensor:
        logits, mask = self._scaled(self._logits(memory, captions)), captions.mask
        self._rule_out(logits.detach(), captions.inputs[mask], mask.nonzero()[:, 2] == 0)
        losses = cross_entropy(logits, captions.tokens[mask], reduction="none")
        return -losses.new_zeros(mask.shape).masked_scatter(mask, losses).sum(-1)

    def likelihood_loss(
        self, memory: "Prompts", references: TokenBatch, smoothing: float = 0
    ) -> Loss:
        if self.places:
            references = replace(
                references, noise=self.places.latents.in_order(self._anchor, references)
            )
        targets = references.tokens[references.mask]
        loss = cross_entropy(self._logits(memory, references), targets, label_smoothing=smoothing)
        return Loss(loss, {"cross_entropy": loss.detach()}, len(targets))

    def most_rows(self, memory: "Prompts") -> int:
        on_a_gpu = self.device.type == "cuda"
        budget = int(_SHARE_OF_A_GPU * free_memory(self.device)) if on_a_gpu else _CACHE_BYTES
        cache = self.start(memory, 1).bytes_per_row(self.max_length)
        rows = max(1, budget // (cache + _COPIES_OF_LOGITS * self._id_count * self.dtype.itemsize))
        return 1 << rows.bit_length() - 1 if self.replays else rows  # few shapes, so few graphs

    @property
    def is_replayable(self) -> bool:
        # A graph writes every token, which a long limit would mostly waste.
        is_short = self.max_length <= DESCRIPTION_TOKENS
        return self.network.family.is_replayable and is_short and not self.places

    @property
    def mode(self) -> tuple[object, ...]:
        return self._adapter, self.vocabulary.one_sentence, *super().mode

    def approximate(self) -> None:
        if self.device.type != "cpu":
            return
        if self._lora:
            self._lora.merge()
            self._lora = None
        self.is_approximate = self.network.approximate(tuned=bool(self._adapter))
        self.same_on_any_threads = self.is_approximate  # as the sums of int8 are exact

    def with_max_tokens(self, count: int) -> Self:
        limited = copy.copy(self)
        limited.max_length = PretrainedOptions(max_tokens=count).max_tokens
        limited.vocabulary = copy.copy(self.vocabulary)
        limited.vocabulary.one_sentence = count <= ONE_SENTENCE
        return limited

    @property
    def description_width(self) -> int:  # type: ignore[override]
        return int(self.network([_BLANK])[0].features.shape[-1])

    def frozen_copy(self) -> Self:
        """A second adapter on the same network."""
        from varicap.models.pretrained.lora import FROZEN

        assert self._lora, "only a model with an adapter is trained"
        twin = copy.copy(self)
        twin._modules = {"weights": self._lora.add(FROZEN)}
        twin.places = copy.deepcopy(self.places)
        twin._adapter = FROZEN
        twin.load_state_dict(self.state_dict())
        return twin.requires_grad_(False)

    def untuned_copy(self) -> Self:
        twin = self.frozen_copy()
        for weight in twin.parameters():  # all of which only add to the network
            weight.zero_()
        return twin

    def photo_reader(self, blueprint: Blueprint) -> PhotoReader:
        return self

    def with_features(
        self, dataset: Dataset, counts: Mapping[str, int | None], group: ProcessGroup
    ) -> Dataset:
        return with_encoded_photos(dataset, self._encoder_spec, self.network, counts, group)

    def export(self, folder: Path) -> None:
        if self._lora:
            self._lora.export(folder, self._encoder_spec.revision)

    def _logits(self, memory: "Prompts", captions: TokenBatch) -> Tensor:
        """Return logits [tokens, ids] for the captions' real tokens."""
        length = int(captions.mask.sum(-1).max())
        rows = self.start(memory, captions.tokens.shape[1])
        mask, latents = captions.mask.flatten(0, 1)[:, :length], None
        if self.places:
            assert captions.noise is not None
            rows.latents = captions.noise[:, :, 0].flatten(0, 1)
            latents = rows.latents[mask.nonzero()[:, 0]]
        logits = memory.logits[rows.photos, None]
        if length > 1:
            later = self._write(rows, captions.tokens.flatten(0, 1)[:, : length - 1])
            logits = torch.cat([logits, later], dim=1)
        return self._as_ids(logits[mask], latents, captions.inputs[captions.mask])

    def _write(self, rows: "Rows", ids: Tensor) -> Tensor:
        self._use_own_adapter()
        tokens = (ids - FIRST_WORD).where(ids >= FIRST_WORD, self._ends[0])
        with self.places.marking(rows.latents) if self.places else nullcontext():
            return self.network.write(rows, tokens)

    def _as_ids(self, logits: Tensor, latents: Tensor | None, inputs: Tensor) -> Tensor:
        """Add what a place changes, and fold all of the model's end tokens into one boundary."""
        logits = logits.to(self.dtype)
        if self.places:
            logits = self.places(logits, latents, inputs)
        ending = torch.stack([logits[:, token] for token in self._ends]).logsumexp(0)[:, None]
        return torch.cat([ending, ending, logits], dim=1).index_fill_(1, self._banned, _NEVER)

    def _rule_out(self, logits: Tensor, inputs: Tensor, first: Tensor) -> Tensor:
        """Ban, in place, an empty caption and a leading full stop. A caption may end at one."""
        logits[:, UNKNOWN] = -torch.inf
        logits[:, BOUNDARY].masked_fill_(first, -torch.inf)
        logits[:, self._stops] = logits[:, self._stops].masked_fill_(first[:, None], -torch.inf)
        if self.vocabulary.one_sentence:
            stopped = (inputs[:, None] == self._stops).any(1, keepdim=True)
            logits[:, BOUNDARY + 1 :] += torch.where(stopped, -torch.inf, 0.0)
        return logits

    def _use_own_adapter(self) -> None:
        if self._lora:
            self._lora.use(self._adapter)

    @torch.no_grad()
    def _try_out(self) -> None:
        """Try out an unlisted family, and say plainly if it doesn't work."""
        try:
            state = self.start(self.read([_BLANK], [None]), 2)
            word = torch.full((2,), FIRST_WORD, device=self.device)
            for _ in range(3):
                self.step(state, word, self.draw_noise(2))
        except Exception as error:  # whatever that family's code raises
            family = self.network.module.config.model_type
            raise VaricapError(
                f"varicap doesn't know the {family} family of {self.network.name}, and tried it "
                f"without success ({type(error).__name__}: {str(error)[:200]}).",
                "choose another {model}",
            ) from error

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Move the network too when `to` is called, as it is outside the module tree."""
        self.network.module._apply(fn)
        self._stops, self._banned = fn(self._stops), fn(self._banned)
        return super()._apply(fn, recurse)
