"""`varicap prepare`."""

from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_json, print_text
from varicap.core.errors import counted
from varicap.datasets.prepare.options import PrepareOptions, PrepareResult

PrepareFlags: Any = flags(
    PrepareOptions, without=("captions",), common=("out", "images", "features", "overwrite")
)


def prepare(captions: str, /, *, options: PrepareFlags, json: Json = False) -> int:
    """Turn photos or features, with any captions that they have, into a dataset.

    After an interruption, the same command continues the encoding.

    Args:
        captions: A caption file, a folder of photos with or without captions, or shards.
    """
    from varicap.commands import prepare as job  # `--help` needn't wait for NumPy

    summary = job.prepare(captions, **given(options))
    if json:
        print_json(summary)
    else:
        print_text(*_describe(summary))
    return 1 if summary["skipped"] else 0


def _describe(summary: PrepareResult) -> list[str]:
    splits = ", ".join(f"{size:,} {name}" for name, size in summary["splits"].items())
    skipped = f"; {summary['skipped']:,} skipped" if summary["skipped"] else ""
    encoder = summary["encoder"]["name"] if summary["encoder"] else "an unnamed encoder"
    words = f"{counted(summary['vocabulary'], 'word')} (min count {summary['min_count']})"
    return [
        f"Prepared {summary['dataset']}",
        f"  images      {summary['images']:,} ({splits}{skipped})",
        f"  captions    {summary['captions']:,}",
        *[f"  vocabulary  {words}"] * bool(summary["captions"]),
        f"  features    width {summary['width']:,}, from {encoder}",
    ]
