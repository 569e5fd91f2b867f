"""What `load`, `select` and `check` take. Quick to import, for `--help` and for `serve`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from varicap.captioning import presets
from varicap.files import StrPath
from varicap.options import Options, Precision, argument, option, required
from varicap.plugins import ALLOW_CLASS_HELP
from varicap.scoring.options import IMAGE_TEXT_HELP, CaptionSource
from varicap.shards.options import JobOptions
from varicap.text.tokenizer import AUTO, TOKENIZER_HELP


@dataclass(frozen=True)
class LoadOptions(Options):
    model: StrPath | None = argument(
        None,
        f"A run or a pretrained model, as a folder or a hub id. By default "
        f"{presets.DEFAULT_MODEL}, or with a prompt {presets.PROMPTED_MODEL}.",
    )
    _: KW_ONLY
    prompt: str | None = argument(None, "Another instruction for a pretrained model.")
    server: str | None = argument(
        None,
        "The address of an OpenAI-compatible server, such as http://localhost:8000/v1. The model "
        "is then one of its names, and any key is in VARICAP_API_KEY.",
    )
    concurrency: int = option(
        presets.CONCURRENCY, "Requests to the server at once.", at_least=1, at_most=1024
    )
    request_fields: str | Mapping[str, object] | None = argument(
        None, "A JSON object of fields to add to each request for captions. null removes a field."
    )
    judge: presets.JudgeName | None = argument(
        None, f"{presets.JUDGE_HELP} With none, captions are chosen unchecked."
    )
    compare: presets.Compare | None = option(
        None, f"{presets.COMPARE_HELP} for a run trained from scratch."
    )
    image_text: bool = argument(False, "Let select count an image-text model's score too.")
    image_text_model: StrPath | None = argument(None, IMAGE_TEXT_HELP)
    allow_class: str | Sequence[str] = argument((), ALLOW_CLASS_HELP)
    checkpoint: Literal["best", "last"] = option("best", "Which of the run's checkpoints to use.")
    device: str = argument("auto", "auto, cpu, cuda or another of PyTorch's devices.")
    precision: Precision = option("auto", presets.APPROXIMATE_HELP)

    @property
    def writes_on_a_server(self) -> bool:
        for_the_judge_alone = self.model is None and presets.judge_on_server(self.judge)
        return self.server is not None and not for_the_judge_alone


@dataclass(frozen=True)
class SelectOptions(Options):
    candidates: CaptionSource = required("Each image's captions, in any form that `score` takes.")
    n: int = option(presets.DEFAULT_COUNT, "Captions per image.", at_least=1)
    _: KW_ONLY
    diversity: float | Literal["human"] = option(
        presets.DIVERSITY, presets.DIVERSITY_HELP, at_least=0, at_most=1
    )
    coverage: float = option(presets.COVERAGE, presets.COVERAGE_HELP, at_least=0)
    compare: presets.Compare | None = option(
        None, f"{presets.COMPARE_HELP} in the install without torch."
    )
    images: StrPath | None = argument(None, "The photos' folder, to favour the true captions.")
    judge: presets.JudgeName | None = argument(
        None, f"{presets.JUDGE_HELP} With none, the image-text score counts in its place."
    )
    server: str | None = argument(None, presets.JUDGE_SERVER_HELP)
    image_text_model: StrPath | None = argument(None, "Count this model's image-text score too.")
    device: str = argument("auto", "Where those models run: auto, cpu, cuda and so on.")
    precision: Precision = option("auto", presets.APPROXIMATE_HELP)
    tokenizer: str = argument(AUTO, TOKENIZER_HELP)
    image_column: str | None = argument(None, "The column of images, in the files that have it.")
    caption_column: str | None = argument(None, "The column of captions, likewise.")
    scores: bool = argument(False, "Add each caption's estimate, and any judge's verdict.")
    out: StrPath | None = argument(None, "Write this .json, .jsonl or .csv file.")
    overwrite: bool = argument(False, "Replace that file.")


@dataclass(frozen=True)
class CheckOptions(JobOptions):
    captions: CaptionSource = required(
        "Each image's captions, in any form that `score` takes, or shards that hold both."
    )
    _: KW_ONLY
    images: StrPath | None = argument(None, "The photos' folder, unless they are in shards.")
    judge: presets.JudgeName | None = argument(None, presets.JUDGE_HELP)
    server: str | None = argument(None, presets.JUDGE_SERVER_HELP)
    device: str = argument("auto", "Where the judge runs: auto, cpu, cuda and so on.")
    image_column: str | None = argument(None, "The column of images, in the files that have it.")
    caption_column: str | None = argument(None, "The column of captions, likewise.")
