"""`varicap prepare`."""

from pathlib import Path
from typing import Any

from varicap.cli.output import print_json, print_text


def prepare(
    captions: Path,
    /,
    *,
    out: Path,
    images: Path | None = None,
    features: Path | None = None,
    boxes: Path | None = None,
    categories: list[Path] | None = None,
    encoder: str | None = None,
    grid: int | None = None,
    device: str = "auto",
    image_column: str | None = None,
    caption_column: str | None = None,
    split_column: str | None = None,
    tokenizer: str = "ptb",
    min_count: int | None = None,
    seed: int = 0,
    max_skipped: float = 0.1,
    strict: bool = False,
    overwrite: bool = False,
    json: bool = False,
) -> int:
    """Turn caption files and photos or features into a dataset.

    After an interruption, the same command continues the encoding.

    Args:
        captions: A caption file, or a folder with a metadata file or a .txt beside each photo.
        out: The dataset folder to write.
        images: The folder that holds the photos, at any depth.
        features: Ready-made features: a folder of .npz or .npy files, bottom-up TSV, or HDF5.
        boxes: The regions' boxes, where they are not inside the features.
        categories: A COCO instances file or JSON of each image's objects, for gmm-cvae. Repeatable.
        encoder: A hub id, a model folder or "pixels". Default: SigLIP 2. With --features, the
            encoder that made them, so that runs can caption new photos.
        grid: The encoder's patches are averaged to this many cells a side. Default: 4.
        device: Where to encode: auto, cpu, cuda, cuda:1 and so on.
        image_column: The column or key that names the image, if its name is unusual.
        caption_column: The column or key of the captions, if its name is unusual.
        split_column: The column or key of the split, if its name is unusual.
        tokenizer: ptb, or characters for scripts without spaces.
        min_count: Rarer training words are left out of the vocabulary. Default: 5, or less for
            a small dataset.
        seed: Decides the split, where the captions give none.
        max_skipped: The share of images that may be skipped for problems.
        strict: Refuse any problem instead of skipping it.
        overwrite: Replace a dataset that is already at --out.
        json: Print the summary as JSON.
    """
    from varicap.workflows import prepare as workflow  # --help need not wait for NumPy

    summary = workflow.prepare(
        captions,
        out=out,
        images=images,
        features=features,
        boxes=boxes,
        categories=categories or (),
        encoder=encoder,
        grid=grid,
        device=device,
        image_column=image_column,
        caption_column=caption_column,
        split_column=split_column,
        tokenizer=tokenizer,
        min_count=min_count,
        seed=seed,
        max_skipped=max_skipped,
        strict=strict,
        overwrite=overwrite,
    )
    if json:
        print_json(summary)
    else:
        print_text(_describe(summary))
    return 1 if summary["skipped"] else 0


def _describe(summary: dict[str, Any]) -> str:
    splits = ", ".join(f"{size:,} {name}" for name, size in summary["splits"].items())
    skipped = f"; {summary['skipped']:,} skipped" if summary["skipped"] else ""
    encoder = summary["encoder"]["name"] if summary["encoder"] else "an unnamed encoder"
    return (
        f"Prepared {summary['dataset']}\n"
        f"  images      {summary['images']:,} ({splits}{skipped})\n"
        f"  captions    {summary['captions']:,}\n"
        f"  vocabulary  {summary['vocabulary']:,} words (min count {summary['min_count']})\n"
        f"  features    width {summary['width']:,}, from {encoder}"
    )
