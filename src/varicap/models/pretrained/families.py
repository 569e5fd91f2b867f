"""What sets each family of transformers' captioners apart. An unlisted one gets the defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# Asked to describe or to caption, small chat models open with "In this image we can see".
CHAT_PROMPT = "What is happening in this photo? Answer in one sentence that starts with A or Two."


@dataclass(frozen=True, kw_only=True)
class Family:
    """How to run one kind of network. Parts are named by their dotted paths in it."""

    prompt: str = CHAT_PROMPT
    # chat: a turn of the chat template. task: text for the processor, as it is. opening: words
    # that the decoder continues, and that aren't part of the caption.
    prompt_form: Literal["chat", "task", "opening"] = "chat"
    tower: str = "model.get_image_features"  # the frozen method that reads the photo
    tower_outputs: tuple[str, ...] = ("pooler_output", "deepstack_features")
    writer: str = ""  # what runs once the prompt is cached; by default, the whole network
    lora: str | None = None  # LoRA tunes the linear layers in it; by default, the text decoder
    # What the next token's position follows: the cache, the text alone, or Qwen's 3-D positions.
    positions: Literal["cache", "text", "rope_deltas"] = "cache"
    first_position: int = 0
    ends_with_separator: bool = False  # BERT's [SEP], whatever the configuration says
    unseen_marks: str = ""  # punctuation that was stripped from all its training captions
    # Bounds the tokens of a chat model's photo, in its own shape. None is one square. Runs and
    # feature stores rely on it.
    most_pixels: int | None = 1024 * 1024
    # Where photos are squares: whether the processor crops, pads or squashes as the
    # checkpoint says, and the settings with which it then leaves the square alone.
    processor_squares: bool = False
    square_settings: Mapping[str, object] = field(default_factory=dict)
    # How it was measured to bear int8 on a CPU: with the approximations of `blip`, or rotated.
    int8: Literal["blip", "rotated"] | None = None
    is_replayable: bool = False  # whether its decoding is tested to be fit for a CUDA graph

    @property
    def keeps_shape(self) -> bool:
        return self.prompt_form == "chat" and self.most_pixels is not None


_HIDDEN = ("last_hidden_state",)
_SMOLVLM = Family(
    most_pixels=None,  # its processor would stretch the photo to square tiles, each as slow as one
    square_settings={"do_image_splitting": False, "do_resize": False},
    int8="rotated",
    is_replayable=True,
)
_QWEN = Family(positions="rope_deltas", most_pixels=640 * 480)  # 300 to 400 tokens

FAMILIES = {  # by `model_type`
    "blip": Family(
        prompt="a picture of",  # without it, captions open with junk such as "arafed"
        prompt_form="opening",
        tower="vision_model.forward",
        tower_outputs=_HIDDEN,
        writer="text_decoder",
        lora="text_decoder.bert",
        unseen_marks='.!"()*#:;~',
        ends_with_separator=True,
        int8="blip",
        is_replayable=True,
    ),
    "blip-2": Family(
        prompt="",
        prompt_form="task",
        tower="get_image_features",
        writer="language_model",
        lora="language_model",
    ),
    "florence2": Family(prompt="<CAPTION>", prompt_form="task"),
    "gemma3": Family(),
    "gemma4": Family(),
    "git": Family(
        prompt="",
        prompt_form="opening",
        tower="git.image_encoder.forward",
        tower_outputs=_HIDDEN,
        lora="git.encoder",
        positions="text",
    ),
    "idefics3": _SMOLVLM,
    "lfm2_vl": Family(most_pixels=512 * 512),  # 256 tokens, and no tiles
    "llava": Family(
        processor_squares=True, square_settings={"do_resize": False, "do_center_crop": False}
    ),
    "llava_next": Family(),
    "paligemma": Family(prompt="caption en", prompt_form="task", first_position=1),
    "qwen2_vl": _QWEN,
    "qwen3_5": _QWEN,
    "qwen3_vl": _QWEN,
    "smolvlm": _SMOLVLM,
    "vision-encoder-decoder": Family(
        prompt="",
        prompt_form="opening",
        tower="encoder.forward",
        tower_outputs=_HIDDEN,
        writer="decoder",
        lora="decoder",
    ),
}
