"""How a large job is divided. Quick to import, for `--help`."""

import re
from dataclasses import dataclass

from varicap.core.errors import VaricapError, excerpt
from varicap.core.files import PathOrUrl, is_url
from varicap.core.options import Options, argument, option

OUT_HELP = (
    "Write this .json, .jsonl or .csv file, or continue it. NAME.parquet and NAME.tar are folders, "
    "perhaps at a URL, with one such file for each shard. DIR/metadata.jsonl makes an image folder."
)


@dataclass(frozen=True, kw_only=True)
class JobOptions(Options):
    out: PathOrUrl | None = argument(None, OUT_HELP)
    overwrite: bool = argument(
        False, "Replace captions that weren't reviewed. A file that a person wrote is first copied."
    )
    max_images: int | None = option(
        None,
        "Do a pilot on so many photos, from all over the sources, and project the whole job.",
        at_least=1,
    )
    retry_failed: bool = argument(False, "Try all failed Parquet rows again, not only a server's.")
    shard: str | None = argument(None, "I/N, to do share I of N, counted from 0.")
    ray: str | None = argument(None, "Run on the Ray cluster at this address, or on local.")
    workers: int | None = option(
        None, "Ray's workers. By default one for each GPU, or else for two cores.", at_least=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.share()
        if self.workers and not self.ray:
            raise VaricapError("Only Ray has workers.", "pass {ray:local}", "leave out {workers}")
        if (self.ray or self.retry_failed) and not self.writes_parts:
            what = "Ray's workers write" if self.ray else "Failed photos are kept only in"
            raise VaricapError(f"{what} Parquet or tar shards.", "pass {out:captions.parquet}")
        if is_url(self.out) and not self.writes_parts:
            raise VaricapError("Only shards are written to a URL.", "end {out} in .parquet or .tar")

    @property
    def writes_parts(self) -> bool:
        return str(self.out).rstrip("/\\").lower().endswith((".parquet", ".tar"))

    def share(self) -> slice:
        """Return this job's slice of a list of shards or photos."""
        if self.shard is None:
            return slice(0, None, 1)
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(self.shard).strip())
        if not match or int(match[1]) >= int(match[2]):
            raise VaricapError(
                f"{excerpt(self.shard)} is no share. They count from 0, so three are 0/3, 1/3 and "
                "2/3.",
                "correct {shard}",
            )
        return slice(int(match[1]), None, int(match[2]))
