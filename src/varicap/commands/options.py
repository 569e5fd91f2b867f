"""What `select` and `check` take, and the groups they share. Quick to import, for `--help`."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from varicap.captions.readers.columns import ColumnNames
from varicap.captions.source import CaptionSource
from varicap.core.files import StrPath
from varicap.core.options import DEVICE_HELP, Options, Precision, argument, option, required
from varicap.jobs.options import JobOptions
from varicap.pipeline import presets
from varicap.text.tokenizer import AUTO, TOKENIZER_HELP


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    image_column: str | None = argument(None, "The column of images, in the files that have it.")
    caption_column: str | None = argument(
        None, "The column of captions, in the files that have it."
    )

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(image=self.image_column, caption=self.caption_column)


@dataclass(frozen=True, kw_only=True)
class JudgeOptions(Options):
    judge: presets.JudgeName | None = argument(None, presets.JUDGE_HELP)
    server: str | None = argument(None, presets.JUDGE_SERVER_HELP)
    device: str = argument("auto", DEVICE_HELP)


@dataclass(frozen=True)
class SelectOptions(ColumnOptions, JudgeOptions):
    candidates: CaptionSource = required("Each image's captions, in any form that `score` takes.")
    n: int = option(presets.DEFAULT_COUNT, "Captions per image.", at_least=1)
    _: KW_ONLY
    diversity: float | Literal["human"] = option(
        presets.DIVERSITY, presets.DIVERSITY_HELP, at_least=0, at_most=1
    )
    coverage: float = option(presets.COVERAGE, presets.COVERAGE_HELP, at_least=0)
    compare: presets.Compare = option("words", presets.COMPARE_HELP)
    images: StrPath | None = argument(
        None, "The photos' folder or shards, to favour the true captions."
    )
    image_text_model: StrPath | None = argument(None, "Count this model's image-text score too.")
    precision: Precision = option("auto", presets.APPROXIMATE_HELP)
    tokenizer: str = argument(AUTO, TOKENIZER_HELP)
    scores: bool = argument(False, "Add each caption's estimate, and any judge's verdict.")
    out: StrPath | None = argument(None, "Write this .json, .jsonl or .csv file.")
    overwrite: bool = argument(False, "Replace that file.")


@dataclass(frozen=True)
class CheckOptions(JobOptions, ColumnOptions, JudgeOptions):
    captions: CaptionSource = required(
        "Each image's captions, in any form that `score` takes, or shards that hold both."
    )
    _: KW_ONLY
    images: StrPath | None = argument(None, "The photos' folder or shards, for a caption file.")
