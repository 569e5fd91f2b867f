"""`varicap score`, and the table of scores that other commands print too."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from varicap.cli.output import print_json, print_table, print_text
from varicap.files import check_output_file, write_json

_TRADEOFF_LABELS = {
    "tpr": "TPR (%)",
    "tcr": "TCR",
    "complex_pearson": "complex Pearson",
    "beam_tpr": "TPR (%), beam search",
    "beam_complex_pearson": "complex Pearson, beam search",
}


def score(
    candidates: Path | None = None,
    /,
    *,
    references: Path | None = None,
    metrics: str | None = None,
    human: bool = False,
    baseline: Path | None = None,
    tradeoff: bool = False,
    bootstrap: int = 0,
    seed: int = 0,
    per_image: Path | None = None,
    tokenizer: str = "ptb",
    split: str | None = None,
    corpus: Path | None = None,
    self_cider_kernel: str = "cosine",
    training_captions: Path | None = None,
    meteor_data: Path | None = None,
    spice_tuples: Path | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Score a file of captions with the COCO and diversity metrics.

    Args:
        candidates: One or more captions per image, in any caption format.
        references: People's captions. Without them, only diversity is scored.
        metrics: Keys with commas between them, such as bleu_4,cider,self_cider,spice_approx.
            By default, all but SPICE.
        human: Score each reference against the other references of its image.
        baseline: Another system's captions for the same images, for a paired test.
        tradeoff: Compare with people by TPR and the complex Pearson correlation, and with the
            baseline by TCR.
        bootstrap: Give 95% intervals from this many resamples, such as 1000.
        seed: Seeds the resampling.
        per_image: Save every image's scores to this JSON file.
        tokenizer: ptb, or characters for scripts without spaces.
        split: Use only this split of the references.
        corpus: A caption file to count CIDEr's document frequencies in, or a dataset's .npz of
            them. By default, the references of the scored images.
        self_cider_kernel: cosine (Luo's form) or cider-d (Wang and Chan's).
        training_captions: A caption file, for the share of novel sentences.
        meteor_data: A METEOR 1.5 folder, in place of the meteor extra.
        spice_tuples: The original SPICE parser's tuples as JSON, for the key spice.
        image_column: The column that names the image, if it has an unusual name.
        caption_column: The column that holds the caption, if it has an unusual name.
        overwrite: Replace the --per-image file if it exists.
        json: Print one JSON document instead of a table.
    """
    from varicap.workflows import score as workflow  # keeps --help quick

    if per_image:
        check_output_file(per_image, overwrite=overwrite)
    result = workflow.score(
        candidates,
        references,
        metrics=metrics,
        human=human,
        baseline=baseline,
        tradeoff=tradeoff,
        per_image=per_image is not None,
        bootstrap=bootstrap,
        seed=seed,
        tokenizer=tokenizer,
        split=split,
        corpus=corpus,
        self_cider_kernel=self_cider_kernel,
        training_captions=training_captions,
        meteor_data=meteor_data,
        spice_tuples=spice_tuples,
        image_column=image_column,
        caption_column=caption_column,
    )
    if per_image:
        write_json(per_image, result)
        del result["per_image"]
    if json:
        print_json(result)
    else:
        print_scores(result)


def print_scores(result: Mapping[str, Any]) -> None:
    columns = {"Score": {key: _figure(value) for key, value in result["scores"].items()}}
    if intervals := result.get("intervals"):
        columns["95% interval"] = {
            key: f"{low:.2f} to {high:.2f}" for key, (low, high) in intervals.items()
        }
    if baseline := result.get("baseline"):
        columns["Baseline"] = {key: _figure(value) for key, value in baseline["scores"].items()}
        columns["Difference"] = {
            key: f"{lead:+.2f}" for key, lead in baseline["differences"].items()
        }
        columns["p"] = {key: f"{p:.3f}" for key, p in baseline["p_values"].items()}
    rows = [[key, *(cells.get(key, "") for cells in columns.values())] for key in result["scores"]]
    print_table(["Metric", *columns], rows)

    if tradeoff := result.get("tradeoff"):
        rows = [[f"people's {key}", _figure(value)] for key, value in tradeoff["human"].items()]
        rows += [
            [name, _figure(tradeoff[key])]
            for key, name in _TRADEOFF_LABELS.items()
            if key in tradeoff
        ]
        print_text()
        print_table(["Trade-off", "Value"], rows)
    print_text(
        f"\nImages: {result['images']}. Captions per image: {result['captions_per_image']:.4g}."
    )
    print_text(result["signature"])


def _figure(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.2f}"
