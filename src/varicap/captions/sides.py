"""Reading the candidates, the references and a baseline, each by the columns that it has."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from varicap.captions.readers import CaptionFile
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.detect import read_columns
from varicap.captions.readers.json_files import read_records
from varicap.captions.source import CaptionSource
from varicap.core.errors import VaricapError
from varicap.core.files import StrPath

Side = CaptionSource | None


def read_sides(
    candidates: Side, references: Side, baseline: Side, shared: ColumnNames, own: ColumnNames
) -> tuple[Side, Side, Side]:
    """Read the candidates, the references and the baseline.

    `shared` names apply to each file that has them, unless the references have their `own`.
    """
    if references is None and own.given():
        raise VaricapError("A column of references is named, but no file.", "pass {references}")
    ours = replace(shared, role="candidates", optional=frozenset(shared.given()))
    theirs = ColumnNames(
        image=own.image or shared.image,
        caption=own.caption or shared.caption,
        role="references",
        optional=ours.optional - own.given(),
    )
    reader = _Reader()
    candidates = reader.read(candidates, ours)
    one_file = isinstance(references, str | os.PathLike) and Path(references).resolve() in [
        Path(path).resolve() for path in reader.paths
    ]
    if one_file and shared.caption and not own.caption:
        with suppress(VaricapError):  # unless the candidates' column is its only one
            other = replace(theirs, caption=None, not_caption=shared.caption)
            references = reader.read(references, other)
    sides = candidates, reader.read(references, theirs), reader.read(baseline, ours)
    for path in reader.paths:
        reader.insist(path, ours)
    return sides


class _Reader:
    def __init__(self) -> None:
        self.paths: list[StrPath] = []
        self._used: set[str] = set()

    def read(self, source: Any, columns: ColumnNames) -> Any:
        if isinstance(source, str | os.PathLike):
            self.paths.append(source)
            try:
                source = read_columns(source, columns)
            except VaricapError:
                self.insist(source, columns)
                raise
        elif isinstance(source, list | tuple) and source:
            if all(isinstance(each, os.PathLike) for each in source):
                return [self.read(each, columns) for each in source]
            if columns.given() and all(isinstance(each, Mapping) for each in source):
                source = read_records(source, f"the {columns.role}", columns)
        if isinstance(source, CaptionFile):
            self._used |= source.used_columns
        return source

    def insist(self, path: StrPath, columns: ColumnNames) -> None:
        """Raise the reader's error for a column name that no file has had, since it is misspelt."""
        if columns.optional - self._used and Path(path).is_file():
            read_columns(path, replace(columns, optional=columns.optional & self._used))
