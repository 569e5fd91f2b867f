"""`varicap evaluate`."""

from pathlib import Path
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_json, print_table, print_text
from varicap.cli.score import PerImageFile, print_scores, with_per_image_file
from varicap.commands import evaluate as evaluation
from varicap.core.processes import join_group
from varicap.models.decoding.table import DECODERS
from varicap.scoring import keys

EvaluateFlags: Any = flags(
    evaluation.EvaluateOptions,
    without=("model", "per_image"),
    common=("dataset", "split", "decoder", "n", "metrics", "as_caption", "captions_out"),
)
DecoderFlags: Any = flags(DECODERS, title="Decoder")


def evaluate(
    model: Path,
    /,
    *,
    options: EvaluateFlags = None,
    per_image: PerImageFile = None,
    json: Json = False,
    decoding: DecoderFlags = None,
) -> None:
    """Caption a dataset's split and score accuracy and diversity.

    Args:
        model: A run folder, or a pretrained model's hub id or folder.
    """
    keywords = given(options, decoding)
    result = with_per_image_file(
        lambda: evaluation.evaluate(model, per_image=per_image is not None, **keywords),
        per_image,
        keywords.get("overwrite", False),
        join_group(),
    )
    if json:
        print_json(result)
        return
    scores = result["scores"]
    separate = [key for key in scores if key.startswith((keys.SINGLE, keys.DIVERSE_BEAM))]
    print_scores({**result, "scores": {key: scores[key] for key in scores if key not in separate}})
    milliseconds = 1000 * result["seconds_per_image"]
    print_text(f"Decoder: {result['decoder']['name']}, {milliseconds:.1f} ms per image.")
    if separate:
        print_text("", "Accuracy of one beam-search caption, and diversity of a separate set:")
        print_table(("Metric", "Score"), [(key, f"{scores[key]:.2f}") for key in separate])
