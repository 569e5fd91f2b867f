"""The forms in which captions may be given. Quick to import, for `--help`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from varicap.captions.readers import CaptionFile
from varicap.core.files import StrPath

CaptionSource = (
    StrPath
    | CaptionFile
    | Mapping[Any, str | Sequence[str]]  # by image id
    | Sequence[Mapping[str, object]]  # records, as `LoadedModel.caption` returns them
    | Sequence[str | Sequence[str]]  # in the order of another list
    | Sequence[Path]  # of candidates: several files, which together give each image its set
)
