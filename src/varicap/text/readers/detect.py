"""Telling the formats apart."""

import re
from pathlib import Path

from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.text.readers.columns import ColumnNames
from varicap.text.readers.folders import files_under
from varicap.text.readers.json_files import read_json
from varicap.text.readers.plain_text import read_text
from varicap.text.readers.records import CaptionFile, Collector, split_of_folder
from varicap.text.readers.sidecars import read_sidecars
from varicap.text.readers.split_lists import apply_split_lists
from varicap.text.readers.tables import find_header, read_bare_table, read_table
from varicap.text.readers.token_files import is_token_file, read_tokens

# Hugging Face's image folders, in which file names are relative to the metadata file.
METADATA_FILES = ("metadata.jsonl", "metadata.csv")

_JSON_START = re.compile(r"""\s*(\{\s*(["'}]|\w+\s*:|//|\Z)|\[\s*([\[\]{"']|//|\d+\s*[,\]]|\Z))""")


def read_captions(
    path: StrPath,
    *,
    image_column: str | None = None,
    caption_column: str | None = None,
    split_column: str | None = None,
) -> CaptionFile:
    """Read a caption file or folder of any supported format. Empty captions are kept."""
    chosen = ColumnNames(image=image_column, caption=caption_column, split=split_column)
    collector = Collector(Path(path))
    if collector.path.is_dir():
        _read_folder(collector, chosen)
    else:
        _read_file(collector, chosen)
    return collector.finish()


def _read_file(collector: Collector, chosen: ColumnNames) -> None:
    text = read_text(collector.path)
    if not text or text.isspace():
        raise VaricapError(f"{collector.path} is empty. Name a file that holds captions.")
    if _JSON_START.match(text):
        read_json(text, collector, chosen)
        return
    if header := find_header(text, chosen):
        read_table(text, *header, collector, chosen)
    elif is_token_file(text):
        read_tokens(text, collector)
    else:
        read_bare_table(text, collector, chosen)
    if not any(image.split for image in collector.images.values()):
        apply_split_lists(collector)


def _read_folder(collector: Collector, chosen: ColumnNames) -> None:
    candidates = files_under(collector.path, METADATA_FILES)
    names = [name for name in candidates if Path(name).name.lower() in METADATA_FILES]
    if not names:
        read_sidecars(collector)
    homes: dict[str, str] = {}
    for name in names:
        prefix = name.removesuffix(Path(name).name)
        if homes.setdefault(prefix, name) != name:
            raise VaricapError(f"{collector.path} has both {homes[prefix]} and {name}. Name one.")
        part = Collector(collector.path / name)
        _read_file(part, chosen)
        collector.split_faults |= {prefix + key: why for key, why in part.split_faults.items()}
        for image in part.images.values():
            collector.add(
                name,
                prefix + image.id,
                image.captions,
                file_name=image.file_name and prefix + image.file_name,
                split=image.split or split_of_folder(name),
            )
