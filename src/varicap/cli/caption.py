"""`varicap caption`."""

import os
from pathlib import Path
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_sets
from varicap.data.photos import photos_at
from varicap.decoding.table import DECODERS
from varicap.errors import VaricapError
from varicap.stores.caption_file import check_captions_file
from varicap.workflows.caption import CaptionOptions, load
from varicap.writers.options import LoadOptions

LoadFlags: Any = flags(LoadOptions)
CaptionFlags: Any = flags(CaptionOptions)
DecoderFlags: Any = flags(DECODERS, title="Decoder")


def caption(
    photos: list[Path],
    /,
    *,
    loading: LoadFlags = None,
    captioning: CaptionFlags = None,
    json: Json = False,
    decoding: DecoderFlags = None,
) -> int:
    """Give photos several captions each.

    Args:
        photos: Photos, and folders of photos.
    """
    # Mistakes are looked for before the model takes its time to load.
    options = CaptionOptions(**given(captioning))
    if missing := next((path for path in photos if not os.path.lexists(path)), None):
        raise VaricapError(f"There is no photo or folder {missing}. Check the path.")
    paths = [photo for path in photos for photo in photos_at(path, options.exclude)]
    if options.out:
        check_captions_file(Path(options.out), overwrite=options.overwrite)
    saved_in = options.out or ("their .txt files" if options.sidecars else None)
    report = load(**given(loading)).run(paths, options, given(decoding), keep=json or not saved_in)
    return print_sets(report, saved_in, as_json=json)
