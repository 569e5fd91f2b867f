"""Telling the formats apart."""

import re
from collections import Counter
from pathlib import Path

from varicap.captions.readers.binary_tables import (
    PhotoNames,
    binary_format,
    parquet_records,
    photo_names,
    workbook_sheets,
)
from varicap.captions.readers.columns import ColumnNames, Role
from varicap.captions.readers.folders import files_under
from varicap.captions.readers.json_files import read_json
from varicap.captions.readers.json_records import RecordReader
from varicap.captions.readers.path_splits import assign_path_splits, split_in
from varicap.captions.readers.photo_files import photos_to_caption
from varicap.captions.readers.plain_text import read_text
from varicap.captions.readers.records import CaptionFile, Collector, split_named
from varicap.captions.readers.split_lists import apply_split_lists
from varicap.captions.readers.tables import find_header, read_bare_table, read_table
from varicap.captions.readers.text_folders import read_text_files
from varicap.captions.readers.token_files import is_token_file, read_tokens
from varicap.core.errors import VaricapError, excerpt, list_ids
from varicap.core.files import StrPath

# Hugging Face's image folders, in which file names are relative to the metadata file.
METADATA_FILES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")

_JOB_COLUMNS = {"image", "captions", "truth", "error"}
_MARKUP_START = re.compile(r"\s*<(\?xml|!doctype|!--|\w[^<>]*>\s*<\w[^<>]*>\s*<)", re.IGNORECASE)
_JSON_START = re.compile(r"""\s*(\{\s*(["'}]|\w+\s*:|//|\Z)|\[\s*([\[\]{"']|//|\d+\s*[,\]]|\Z))""")


def read_captions(
    path: StrPath,
    *,
    image_column: str | None = None,
    caption_column: str | None = None,
    split_column: str | None = None,
    role: Role | None = None,
    captions_needed: bool = True,
) -> CaptionFile:
    """Read a caption file or folder of any supported format. Empty captions are kept.

    Unless `captions_needed`, a file may list images alone, and a folder may hold photos alone.
    """
    chosen = ColumnNames(image=image_column, caption=caption_column, split=split_column, role=role)
    return read_columns(path, chosen, captions_needed=captions_needed)


def read_columns(
    path: StrPath, chosen: ColumnNames, *, captions_needed: bool = True
) -> CaptionFile:
    collector = Collector(Path(path))
    if collector.path.is_dir():
        _read_folder(collector, chosen, captions_needed=captions_needed)
    else:
        _read_file(collector, chosen)
    if collector.path.is_dir() or collector.path.name.lower() in METADATA_FILES:
        assign_path_splits(list(collector.images.values()), own_folder=True)
    return collector.finish(captions_needed=captions_needed, lenient=chosen.lenient)


def _read_file(collector: Collector, chosen: ColumnNames, photos: PhotoNames | None = None) -> None:
    kind = binary_format(collector.path)
    if kind == "parquet":
        _read_parquet(collector, chosen, photos or photo_names([collector.path]))
    elif kind == "xlsx":
        _read_workbook(collector, chosen)
    elif not (text := read_text(collector.path)) or text.isspace():
        raise VaricapError(f"{collector.path} is empty. Name a file that holds captions.")
    elif _MARKUP_START.match(text):
        raise VaricapError(f"{collector.path} is XML or HTML. Export the captions as CSV or JSON.")
    elif _JSON_START.match(text):
        read_json(text, collector, chosen)
    else:
        _read_rows(text, collector, chosen)
    if not collector.by_order and not any(image.split for image in collector.images.values()):
        apply_split_lists(collector)


def _read_parquet(collector: Collector, chosen: ColumnNames, photos: PhotoNames) -> None:
    reader, seen = RecordReader(collector, chosen), Counter[tuple[str, str]]()
    for number, record in enumerate(parquet_records(collector.path, photos), 1):
        if record.keys() >= _JOB_COLUMNS:  # a job's part, in which each row is a sample
            if not (shard := record.get("shard")):
                collector.part_names.add(shard := collector.path.stem)
            seen[sample := (shard, str(record["image"]))] += 1
            record["shard"] = f"{shard}#{seen[sample]}" if seen[sample] > 1 else shard
        reader.read(f"row {number}", record)
        if record.get("captions") == [] and record.get("error"):
            collector.passed_over["with an error"] += 1


def _read_rows(text: str, collector: Collector, chosen: ColumnNames) -> None:
    if header := find_header(text, chosen):
        read_table(text, *header, collector, chosen)
    elif is_token_file(text):
        read_tokens(text, collector)
    else:
        read_bare_table(text, collector, chosen)


def _read_workbook(collector: Collector, chosen: ColumnNames) -> None:
    every = workbook_sheets(collector.path)
    sheets = {name: text for name, text in every.items() if text is not None}
    for name in every:
        if name not in sheets:
            collector.warn_once(f"the sheet {excerpt(name)} is hidden and is passed over.")
    names = [name for name in sheets if find_header(sheets[name], chosen)]
    if all(map(split_named, names)):  # such sheets need no header
        names = list(filter(split_named, sheets)) or list(sheets)[:1]
    elif len(names) > 1:
        raise VaricapError(
            f"{collector.path}: the sheets {list_ids(names)} could each hold the captions. Save "
            "one as a file of its own, or name each after its split."
        )
    for name, text in sheets.items():
        if name not in names:
            collector.warn_once(f"the sheet {excerpt(name)} has no captions and is passed over.")
        elif len(names) > 1:
            part = Collector(Path(f"{collector.path}, sheet {name}"))
            _read_rows(text, part, chosen)
            _join(collector, part, "", name)
        else:
            _read_rows(text, collector, chosen)
            for image in collector.images.values():
                image.split = image.split or split_named(name)


def _read_folder(collector: Collector, chosen: ColumnNames, *, captions_needed: bool) -> None:
    folder = collector.path
    names = files_under(folder)
    tars = {name.removesuffix(".parquet") + ".tar" for name in names if name.endswith(".parquet")}
    names = [name for name in names if name not in tars]  # their captions are in the Parquet files
    has_metadata = _read_metadata(collector, names, chosen)
    photos = photos_to_caption(folder, names)
    if not (read_text_files(collector, names, photos, chosen) or has_metadata):
        if parts := [name for name in names if name.lower().endswith(".parquet")]:
            _read_parts(collector, parts, chosen)
        elif photos and not captions_needed:
            for photo in photos:
                collector.add(photo, photo, [], file_name=photo)
        elif photos or not read_text_files(collector, names, None, chosen):
            raise VaricapError(
                f"{folder} has no metadata.jsonl, .csv or .parquet, and no .txt or .caption named "
                "after a photo. Name the caption file itself."
            )


def _read_metadata(collector: Collector, names: list[str], chosen: ColumnNames) -> bool:
    """Read each subfolder's metadata file, and say whether there was any."""
    homes: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name.lower().endswith(".parquet")):
        prefix = name.removesuffix(base := name.rpartition("/")[2])
        if base.lower() not in METADATA_FILES:
            continue
        if (first := homes.setdefault(prefix, name)) == name:
            part = Collector(collector.path / name)
            _read_file(part, chosen)
            _join(collector, part, prefix, None)
        elif name.lower().endswith(".parquet"):
            collector.warn_once(f"{name} is passed over, since {first} is beside it.")
        else:
            raise VaricapError(f"{collector.path} has both {first} and {name}. Name one.")
    return bool(homes)


def _read_parts(collector: Collector, names: list[str], chosen: ColumnNames) -> None:
    """Read one table from several Parquet files, as in split=test/0.parquet or test-0.parquet."""
    paths = [collector.path / name for name in names]
    photos = photo_names([path for path in paths if binary_format(path) == "parquet"])
    for name, path in zip(names, paths, strict=True):
        _read_file(part := Collector(path), chosen, photos)
        splits = (split_in(each.rpartition("=")[2]) for each in reversed(name.split("/")))
        _join(collector, part, "", next(filter(None, splits), None))


def _join(collector: Collector, part: Collector, prefix: str, split: str | None) -> None:
    if part.by_order:
        raise VaricapError(f"{part.path} names no images. Add a column for them.")
    collector.split_faults |= {prefix + key: why for key, why in part.split_faults.items()}
    collector.used_columns |= part.used_columns
    collector.part_names |= part.part_names
    collector.missing += part.missing
    collector.passed_over += part.passed_over
    for image in part.images.values():
        joined = collector.add(
            part.path.name,
            prefix + image.id,
            image.captions,
            file_name=image.file_name and prefix + image.file_name,
            split=image.split or split,
            shard=image.shard,
        )
        if joined and image.fault:
            joined.fault = image.fault
