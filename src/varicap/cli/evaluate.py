"""`varicap evaluate`."""

from pathlib import Path
from typing import Any

from varicap.cli.caption import Count, DecoderName
from varicap.cli.flags import with_flags
from varicap.cli.output import print_json, print_table, print_text
from varicap.cli.score import print_scores
from varicap.decoding.table import DECODERS
from varicap.files import check_output_file, write_json
from varicap.team import join_team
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
    tradeoff: bool = False,
    per_image: Path | None = None,
    bootstrap: int = 0,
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
        overwrite: Replace the files to write, if they exist.
        tradeoff: Add TPR and the complex Pearson correlation with people.
        per_image: Write the result, with every image's scores, to this JSON file.
        bootstrap: Add 95% intervals from this many resamples.
        checkpoint: Which of the run's checkpoints to use.
        seed: Seeds the decoding.
        device: auto, cpu, cuda or another of PyTorch's devices.
        json: Print one JSON document instead of tables.
    """
    if per_image:
        join_team().on_leader(lambda: check_output_file(per_image, overwrite=overwrite))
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
        tradeoff=tradeoff,
        per_image=per_image is not None,
        bootstrap=bootstrap,
        checkpoint=checkpoint,
        seed=seed,
        device=device,
        **options,
    )
    if per_image:
        join_team().on_leader(lambda: write_json(per_image, result))
        del result["per_image"]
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
