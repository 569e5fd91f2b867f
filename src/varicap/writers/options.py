"""What `load` takes. Quick to import, for `--help` and for `serve`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from varicap.core.files import StrPath
from varicap.core.options import DEVICE_HELP, Options, Precision, argument, option
from varicap.core.plugins import ALLOW_CLASS_HELP
from varicap.pipeline import presets
from varicap.scoring.options import IMAGE_TEXT_HELP


@dataclass(frozen=True)
class LoadOptions(Options):
    model: StrPath | None = argument(
        None,
        f"A run or a pretrained model, as a folder or a hub id. By default "
        f"{presets.DEFAULT_MODEL} and {presets.PROMPTED_MODEL}, or with a prompt the second.",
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
    compare: presets.Compare = option("words", presets.COMPARE_HELP)
    image_text: bool = argument(False, "Let select count an image-text model's score too.")
    image_text_model: StrPath | None = argument(None, IMAGE_TEXT_HELP)
    allow_class: str | Sequence[str] = argument((), ALLOW_CLASS_HELP)
    checkpoint: Literal["best", "last"] = option("best", "Which of the run's checkpoints to use.")
    device: str = argument("auto", DEVICE_HELP)
    precision: Precision = option("auto", presets.APPROXIMATE_HELP)

    @property
    def writes_on_a_server(self) -> bool:
        for_the_judge_alone = self.model is None and presets.judge_on_server(self.judge)
        return self.server is not None and not for_the_judge_alone
