"""Telling the formats apart."""

from pathlib import Path

from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.text.readers.columns import ColumnNames
from varicap.text.readers.json_files import read_json
from varicap.text.readers.plain_text import read_text
from varicap.text.readers.records import CaptionFile, Collector
from varicap.text.readers.split_lists import apply_split_lists
from varicap.text.readers.token_files import read_tokens


def read_captions(
    path: StrPath,
    *,
    image_column: str | None = None,
    caption_column: str | None = None,
    split_column: str | None = None,
) -> CaptionFile:
    """Read a caption file of any supported format. Empty captions are kept."""
    chosen = ColumnNames(image=image_column, caption=caption_column, split=split_column)
    collector = Collector(Path(path))
    text = read_text(collector.path)
    if not text.strip():
        raise VaricapError(f"{path} is empty. Name a file that holds captions.")
    if text.lstrip().startswith(("[", "{")):
        read_json(text, collector, chosen)
    else:
        read_tokens(text, collector)
        apply_split_lists(collector)
    return collector.finish()
