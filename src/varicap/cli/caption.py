"""`varicap caption`."""

import os
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_sets, refuse_json_of_parts
from varicap.commands.caption import CaptionOptions, run_caption
from varicap.core.errors import VaricapError
from varicap.core.files import is_url
from varicap.models.decoding.table import DECODERS
from varicap.photos.sources import is_pattern
from varicap.writers.options import LoadOptions

_COMMON = (
    *("model", "prompt", "server", "judge", "device"),
    *("n", "style", "prefix", "context", "length", "sidecars", "out", "diversity"),
)
LoadFlags: Any = flags(LoadOptions, title="Models", common=_COMMON)
CaptionFlags: Any = flags(CaptionOptions, without=("photos",), title="Captions", common=_COMMON)
DecoderFlags: Any = flags(DECODERS, title="Decoder", common=_COMMON)


def caption(
    photos: list[str],
    /,
    *,
    loading: LoadFlags = None,
    captioning: CaptionFlags = None,
    decoding: DecoderFlags = None,
    json: Json = False,
) -> int:
    """Give photos several captions each.

    Args:
        photos: Photos, WebDataset .tar files, Parquet files of photos, and folders of those.
            Shards may be patterns and URLs.
    """
    options = CaptionOptions(photos, **given(captioning))
    refuse_json_of_parts(options, as_json=json)
    for place in photos:
        if not (is_url(place) or is_pattern(place) or os.path.lexists(place)):
            raise VaricapError(f"There is no photo or folder {place}. Check the path.")
    saved_in = options.out or ("their .txt files" if options.sidecars else None)
    model, keep = LoadOptions(**given(loading)), json or not saved_in
    report = run_caption(model, options, given(decoding), keep=keep)
    if options.writes_parts:  # its last line has the totals
        return int(report.skipped > 0)
    return print_sets(report, saved_in, as_json=json)
