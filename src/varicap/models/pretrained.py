"""A pretrained vision-language model as a captioner, tuned through LoRA.

The language model is transformers' own, with one change: its attention is routed through our
layouts. The photo and the prompt are read once, and all of an image's captions attend to that copy.
"""

import copy
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from varicap.data.batches import Images
from varicap.data.encoders import Encoder, EncoderSpec
from varicap.files import PARTIAL_SUFFIX
from varicap.models.captioner import Captioner
from varicap.models.layers import attend_to_image_and_caption
from varicap.models.layout import Layout, Memory
from varicap.options import Options, option
from varicap.text.pieces import Pieces
from varicap.text.vocabulary import BOUNDARY, FIRST_WORD

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# Asked to describe or to caption, the default model opens with "In this image we can see".
DEFAULT_PROMPT = (
    "What is happening in this photo? Answer in one sentence that starts with A or Two."
)

_ATTENTION = "varicap"
_NEVER = -100.0  # a logit that is as good as minus infinity, but survives label smoothing
_TUNED, _FROZEN = "default", "sampler"
_SENTENCE_END = re.compile(r"\s*[.!]+\s*|\s*\n\s*")


@dataclass(frozen=True, kw_only=True)
class PretrainedOptions(Options):
    prompt: str = option(DEFAULT_PROMPT, "The instruction that follows the photo.")
    lora_rank: int = option(8, "Rank of the LoRA matrices.", at_least=1)
    max_tokens: int = option(32, "Longest caption, in word pieces.", at_least=2, at_most=512)


class Pretrained(Captioner):
    """Only the adapter's weights are this module's own, so only they are trained and saved."""

    options_type = PretrainedOptions
    bulk = 8
    decoding_defaults: ClassVar[Mapping[str, Any]] = {"pool": 24, "stand_ins": 24}
    _ALWAYS: ClassVar = {"batch_size": 4, "validation_images": 100, "calibration_images": 32}
    training_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "likelihood": _ALWAYS | {"epochs": 1, "learning_rate": 1e-3, "weight_decay": 0.0},
        "reward": _ALWAYS | {"epochs": 1, "learning_rate": 1e-4},
    }

    def __init__(
        self, name: str, options: PretrainedOptions, tokenizer: str, *, tuned: bool
    ) -> None:
        # transformers takes seconds to import
        from transformers import AttentionInterface

        from varicap.data.vision_language import VisionLanguageModel

        self._base = VisionLanguageModel(name)
        network, pieces = self._base.network, self._base.processor.tokenizer
        prompt = self._base.prompt_tokens(options.prompt)
        spaced = not pieces.decode(prompt[-1:])[-1:].isspace() and pieces.tokenize("a") == ["a"]
        super().__init__(Pieces(pieces, tokenizer, spaced=spaced), options.max_tokens)
        AttentionInterface.register(_ATTENTION, _attention)
        network.get_decoder().config._attn_implementation = _ATTENTION
        self._note_tokens(prompt)
        self.description_width = network.get_input_embeddings().embedding_dim
        self._lora = _Lora(network, options.lora_rank) if tuned else None
        self._adapter = _TUNED
        self.weights = self._lora.weights(_TUNED) if self._lora else nn.ParameterDict()

    def _note_tokens(self, prompt: list[int]) -> None:
        network, pieces = self._base.network, self._base.processor.tokenizer
        ends = network.generation_config.eos_token_id or pieces.eos_token_id
        self._ends: list[int] = ends if isinstance(ends, list) else [ends]
        texts = pieces.batch_decode([[token] for token in range(len(pieces))])
        stops = [token for token, text in enumerate(texts) if _SENTENCE_END.fullmatch(text)]
        special = [token for token, added in pieces.added_tokens_decoder.items() if added.special]
        tokens = torch.arange(-FIRST_WORD, network.get_output_embeddings().out_features)
        self._prompt = torch.tensor(prompt)
        self._stops = torch.isin(tokens, torch.tensor(stops, dtype=torch.int64))
        self._banned = torch.isin(tokens, torch.tensor([-1, *special])) | (tokens >= len(pieces))

    def encode(self, images: Images) -> Memory:
        network, prompt = self._base.network, self._prompt[:-1]
        x = network.get_input_embeddings()(prompt).repeat(len(images), 1, 1)
        x[:, prompt == network.config.image_token_id] = images.features.to(x.dtype)
        projections = {}

        def attend(layer: nn.Module, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            projections[layer] = (keys.contiguous(), values.contiguous())
            return scaled_dot_product_attention(
                queries, keys, values, is_causal=True, scale=1, enable_gqa=True
            )

        hidden = self._run(x, torch.arange(len(prompt), device=x.device)[None], attend)
        return Memory(hidden[:, -1], images.mask.new_ones(x.shape[:2]), projections)

    def read(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        def attend(layer: nn.Module, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            own = torch.cat([keys, values], dim=-1)[:, :, 0]
            return attend_to_image_and_caption(layout, layer, queries[:, :, 0], own)[:, :, None]

        # The boundary that starts a caption is the prompt's last token.
        tokens = torch.where(inputs < FIRST_WORD, self._prompt[-1], inputs - FIRST_WORD)
        x = self._base.network.get_input_embeddings()(tokens)
        positions = len(self._prompt) - 1 + layout.positions
        return self._run(x[:, None], positions[:, None], attend)[:, 0]

    def logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        logits = self._base.network.get_output_embeddings()(hidden).to(self.dtype)
        ending = torch.stack([logits[:, token] for token in self._ends]).logsumexp(0)[:, None]
        logits = torch.cat([ending, ending, logits], dim=1)
        return logits.masked_fill_(self._banned, _NEVER)

    def rule_out(self, logits: Tensor, inputs: Tensor, positions: Tensor) -> None:
        """A caption is one sentence: it can't start with a full stop, and it ends after one."""
        super().rule_out(logits, inputs, positions)
        logits.masked_fill_((positions == 0)[:, None] & self._stops, -torch.inf)
        logits[:, BOUNDARY + 1 :].masked_fill_(self._stops[inputs, None], -torch.inf)

    def _run(self, x: Tensor, positions: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        if self._lora:
            self._lora.use(self._adapter)
        hidden: Tensor = self._base.network.get_decoder()(
            inputs_embeds=x, position_ids=positions, use_cache=False, varicap_attend=attend
        ).last_hidden_state
        return hidden

    def frozen_copy(self) -> Self:
        """A second adapter on the same network."""
        assert self._lora, "only a model with an adapter is trained"
        twin = copy.copy(self)
        twin._modules = {"weights": self._lora.add(_FROZEN)}
        twin._adapter = _FROZEN
        twin.load_state_dict(self.state_dict())
        return twin.requires_grad_(False)

    def photo_encoder(self, spec: EncoderSpec) -> Encoder:
        return self._base

    def export(self, folder: Path) -> None:
        if self._lora:
            partial = folder.with_name(folder.name + PARTIAL_SUFFIX)
            self._lora.model.save_pretrained(
                str(partial), selected_adapters=[_TUNED], save_embedding_layers=False
            )
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """What `to` calls. The network is outside the module tree, and must move too."""
        self._base.network._apply(fn)
        self._prompt, self._stops, self._banned = map(fn, (self._prompt, self._stops, self._banned))
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self


class _Lora:
    """peft's adapters on every linear layer of the language model."""

    def __init__(self, network: Any, rank: int) -> None:
        from peft import LoraConfig, get_peft_model

        decoder = network.get_decoder()
        path = next(name for name, module in network.named_modules() if module is decoder)
        self._config = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules=rf"{re.escape(path)}\..*_proj"
        )
        self.model: Any = get_peft_model(network, self._config)

    def add(self, adapter: str) -> nn.ParameterDict:
        self.model.add_adapter(adapter, copy.copy(self._config))
        return self.weights(adapter)

    def weights(self, adapter: str) -> nn.ParameterDict:
        suffix = f".{adapter}.weight"
        return nn.ParameterDict(
            [
                (name.removesuffix(suffix).partition(".layers.")[2].replace(".", "-"), weight)
                for name, weight in self.model.named_parameters()
                if name.endswith(suffix)
            ]
        )

    def use(self, adapter: str) -> None:
        if self.model.active_adapter != adapter:
            self.model.set_adapter(adapter, inference_mode=adapter == _FROZEN)


def _attention(
    layer: nn.Module,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    *,
    scaling: float,
    varicap_attend: Callable[..., Tensor],
    **_: object,
) -> tuple[Tensor, None]:
    return varicap_attend(layer, queries * scaling, keys, values).transpose(1, 2), None
