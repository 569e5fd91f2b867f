"""The defaults of captioning. This module is quick to import, for the sake of `--help`."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from typing_extensions import TypedDict

from varicap.core.errors import VaricapError
from varicap.core.files import StrPath
from varicap.core.fitted import FITTED
from varicap.core.options import Options, option

DEFAULT_MODEL = "Salesforce/blip-image-captioning-large"
PROMPTED_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
DEFAULT_JUDGE, NO_JUDGE = "Salesforce/blip-vqa-base", "none"
DEFAULT_COUNT = 5
Compare = Literal["words", "meaning"]
CHOOSING_VERSION = 2  # of how a set is chosen under a judge, or by meaning
DIVERSITY = 0.4
# A dataset's pseudo-references are so many sets of a photo. Other values name another file of them.
PSEUDO_REFERENCES_RECIPE = {
    "sets": 3,
    "diversity": DIVERSITY,
    "choosing": CHOOSING_VERSION,
    "judge": FITTED["judges"]["word-head"]["version"],
}
COVERAGE: float = FITTED["presets"]["pretrained"]["coverage"]
IMAGE_TEXT_WEIGHT = 3.0  # on a score from 0 to 1, beside estimates from 0 to 10
SHORTLIST = 50  # the candidates that a judge sees, unless a set needs more
ONE_SENTENCE = 32  # tokens
ANSWER_TOKENS = 128  # of a local chat model, under the user's own prompt
DESCRIPTION_TOKENS = 64  # above this limit, a pretrained model's pool is of descriptions
CONCURRENCY = 8
SERVER_PROMPT = (
    "Write a one-sentence caption that says what is in this photo. Reply with the caption alone."
)
SERVER_MAX_TOKENS = 128
SERVER_DESCRIPTION_TOKENS = 1024  # under the user's own prompt, which may ask for paragraphs
SERVER_TOP_K = 50  # for a pool, in which rarer words are mostly mistakes

_SAMPLES_EACH = 3  # in a judged pool, at least, for each caption of the set
_PRESETS: dict[str, dict[str, Any]] = FITTED["presets"]

DIVERSITY_HELP = (
    "From 0, the safest distinct captions, to 1, the fullest; or human, as varied as people's."
)
COVERAGE_HELP = "Weight of naming many things: those that the judge confirms, or else the pool."
APPROXIMATE_HELP = "Of pretrained models. auto is approximate and quick, and float32 is exact."
COMPARE_HELP = "How select tells captions apart. meaning blends words with sentence embeddings."
JudgeName = StrPath | Callable[..., object]
JUDGE_HELP = (
    "What checks each caption against its photo: a hub model or a folder, server:MODEL, or "
    f"package.module:function. By default {DEFAULT_JUDGE} together with SmolVLM."
)
JUDGE_SERVER_HELP = "The address of the OpenAI-compatible server for a judge named server:MODEL."


def judge_on_server(judge: JudgeName | None) -> str | None:
    """Return the server's name for the model, if the judge is on one."""
    kind, _, model = str(judge).partition(":")
    return model if kind == "server" else None


def default_model(prompt: str | None) -> str:
    """Return the best captioner, or for a prompt one that follows instructions."""
    return DEFAULT_MODEL if prompt is None else PROMPTED_MODEL


def preset_option(name: str, help: str, **bounds: float) -> Any:
    kinds = ("pretrained", "server", "scratch")
    pretrained, server, scratch = (_PRESETS[kind][name] for kind in kinds)
    usual = f"By default {pretrained} for a pretrained model, {server} for a server, else {scratch}"
    under_a_judge = " A judge changes that." if name in _PRESETS["pretrained, judged"] else ""
    return option(scratch, f"{help} {usual}.{under_a_judge}", **bounds)


@dataclass(frozen=True, kw_only=True)
class Selection(Options):
    """The options of `select`: how a pool is drawn, and how a set is chosen from it."""

    diversity: float | Literal["human"] = option(DIVERSITY, DIVERSITY_HELP, at_least=0, at_most=1)
    pool: int = preset_option("pool", "Samples per image.", at_least=1, at_most=8192)
    pool_temperature: float = preset_option(
        "pool_temperature", "Their mean temperature.", at_least=1e-6
    )
    coverage: float = preset_option("coverage", COVERAGE_HELP, at_least=0)
    fluency: float = preset_option("fluency", "Weight of a caption's log-probability.", at_least=0)
    stand_ins: int = option(
        0,
        "Draw so many more samples to stand in for references. With 0, the pool does.",
        at_least=0,
        at_most=8192,
    )
    stand_in_temperature: float = option(1.0, "Their temperature.", at_least=1e-6)

    @classmethod
    def of(cls, preset: str, given: Mapping[str, object]) -> Self:
        """Build from the `given` options, and the preset's for the rest."""
        if given.get("stand_ins", "stand_in_temperature" in given):
            preset += ", second draw"
        if preset not in _PRESETS:
            raise VaricapError("This model has no second draw.", "leave out {stand_ins}")
        return cls.pick({**_PRESETS[preset], **given})

    @staticmethod
    def under_a_judge(preset: str, n: int) -> dict[str, object]:
        """Return the defaults that a judge changes. A smaller pool must still fill a large set."""
        judged = dict(_PRESETS[f"{preset}, judged"])
        if "pool" in judged:
            judged["pool"] = min(_PRESETS[preset]["pool"], max(judged["pool"], _SAMPLES_EACH * n))
        return judged

    def settings(self) -> dict[str, object]:
        """Return what a calibration depends on, without the terms that have no weight."""
        unused = ("diversity",) if self.stand_ins else ("diversity", "stand_in_temperature")
        return {name: each for name, each in asdict(self).items() if each and name not in unused}


class Calibration(TypedDict):
    """The `diversity` that stands for "human" when `select` has these `settings`."""

    settings: dict[str, object]
    diversity: float
    self_cider: float
    human_self_cider: float
    images: int
