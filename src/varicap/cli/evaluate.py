"""`varicap evaluate`."""

from pathlib import Path
from typing import Any

from varicap.cli.caption import Count, DecoderName
from varicap.cli.flags import with_flags
from varicap.cli.output import print_json, print_table, print_text
from varicap.cli.score import print_scores
from varicap.decoding.table import DECODERS
from varicap.training.run import Checkpoint
from varicap.workflows import evaluate as workflow


@with_flags("Decoder", DECODERS)
def evaluate(
    model: Path,
    /,
    *,
    dataset: Path | None = None,
    split: str = "test",
    n: Count = None,
    decoder: DecoderName = "sample",
    prompt: str | None = None,
    protocol: workflow.Protocol = "both",
    metrics: str | None = None,
    max_images: int | None = None,
    captions_out: Path | None = None,
    overwrite: bool = False,
    checkpoint: Checkpoint = "best",
    seed: int = 0,
    device: str = "auto",
    json: bool = False,
    **options: Any,
) -> None:
    """Caption a dataset's split and score accuracy and diversity.

    Args:
        model: A run folder, or a pretrained model's hub id or folder.
        dataset: By default, the one that the run trained on.
        split: train, val or test.
        prompt: Another instruction for a pretrained model.
        protocol: same-captions scores the decoder's captions alone. both adds the accuracy of one
            beam-search caption and the diversity of diverse beam search.
        metrics: Keys with commas between them, as for `varicap score`.
        max_images: Use only the first so many images.
        captions_out: Save the captions to this JSON file.
        overwrite: Replace that file if it exists.
        checkpoint: Which of the run's checkpoints to use.
        seed: Seeds the decoding.
        device: auto, cpu, cuda or another of PyTorch's devices.
        json: Print one JSON document instead of tables.
    """
    result = workflow.evaluate(
        model,
        dataset=dataset,
        split=split,
        n=n,
        decoder=decoder,
        prompt=prompt,
        protocol=protocol,
        metrics=metrics,
        max_images=max_images,
        captions_out=captions_out,
        overwrite=overwrite,
        checkpoint=checkpoint,
        seed=seed,
        device=device,
        **options,
    )
    if json:
        print_json(result)
        return
    scores = result["scores"]
    separate = [key for key in scores if key.startswith((workflow.SINGLE, workflow.DIVERSE_BEAM))]
    print_scores(result | {"scores": {key: scores[key] for key in scores if key not in separate}})
    print_text(f"Decoder: {decoder}, {1000 * result['seconds_per_image']:.1f} ms per image.")
    if separate:
        print_text("\nAccuracy of one beam-search caption, and diversity of a separate set:")
        print_table(("Metric", "Score"), [(key, f"{scores[key]:.2f}") for key in separate])
