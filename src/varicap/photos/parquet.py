"""Parquet files that hold photos, as `datasets` and img2dataset write them."""

import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from varicap.captions.names import is_photo_name
from varicap.captions.readers.columns import (
    IMAGE_IDS,
    ColumnNames,
    is_prediction,
    is_reference,
    plain,
)
from varicap.core.errors import NotInstalledError, VaricapError, list_ids, unknown, warn
from varicap.core.files import real_path
from varicap.photos.loose import file_state
from varicap.photos.shard import (
    MAX_PHOTO_BYTES,
    PHOTO_ENDING,
    DamagedShardError,
    Files,
    FileShard,
    Sample,
    too_large,
)
from varicap.photos.shard_captions import caption_fields, captions_of, id_of, unless_lenient
from varicap.photos.storage import StorageError, StoredFile

# Spelled as `plain` leaves them, best first.
_IDS = (*IMAGE_IDS, "key", "id", "uid", "filename", "imagename")
_PHOTOS = ("image", "img", "photo", "picture", "imagebytes")
_ROWS_AT_ONCE = 8
_BYTES_A_REQUEST = 8 << 20


def arrow() -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise NotInstalledError("Parquet needs a package. Run `pip install pyarrow`.") from None
    return pyarrow


def damage() -> tuple[type[Exception], ...]:
    """Return the errors that pyarrow raises on damaged bytes."""
    return arrow().ArrowException, OSError, UnicodeDecodeError


@contextmanager
def open_parquet(stored: StoredFile) -> Iterator[Any]:
    """Open a Parquet file to be read page by page, since one group of rows may take gigabytes."""
    with stored.open(cache_type="none") as file:
        yield arrow().parquet.ParquetFile(file, buffer_size=_BYTES_A_REQUEST, pre_buffer=False)


class _Layout(NamedTuple):
    photo: str
    id: str | None
    others: list[str]
    notices: set[str]


class ParquetShard(FileShard):
    def is_table(self) -> bool:
        """Say whether the file is known to hold no photos."""
        return (schema := self._schema()) is not None and not self._photo_columns(schema)

    def has_photos(self) -> bool:
        return (schema := self._schema()) is not None and bool(self._photo_columns(schema))

    def stamp(self) -> str:
        """Let the photos that it gives by path count too."""
        if not (paths := self._bare_paths() if self.file.is_local else ()):
            return super().stamp()
        home = Path(self.file.path).parent
        states = [file_state(each) for path in paths for each in (home / path, Path(path))]
        return f"{super().stamp()} {zlib.crc32(json.dumps(states).encode())}"

    def _bare_paths(self) -> list[str]:
        """Return the photos' paths, if the footer shows that some photos have no bytes."""
        with suppress(VaricapError, *damage()), open_parquet(self.file) as file:
            column, footer = self._layout(file.schema_arrow).photo, file.metadata
            groups = map(footer.row_group, range(footer.num_row_groups))
            chunks = (group.column(at) for group in groups for at in range(group.num_columns))
            own = (c for c in chunks if _is_leaf(c.path_in_schema, column, "bytes"))
            if any(chunk.statistics and chunk.statistics.null_count for chunk in own):
                return [each for each in _paths(file, column) if each and "\0" not in each]
        return []

    def mistake(self) -> VaricapError | None:
        """Return what is wrong with its columns, as far as that is known."""
        try:
            if (schema := self._schema()) is not None:
                self._layout(schema)
        except VaricapError as error:
            return error
        return None

    def _schema(self) -> Any:
        """Return the file's schema, or None if it can't be read, which `samples` will report."""
        with suppress(StorageError, *damage()), open_parquet(self.file) as file:
            return file.schema_arrow
        return None

    def samples(self, *, with_files: bool = False) -> Iterator[Sample]:
        try:
            with open_parquet(self.file) as file:
                yield from self._samples(file, with_files)
        except damage() as error:
            raise self.unreadable(f"is cut short or damaged ({str(error).strip()[:100]})") from None

    def _samples(self, file: Any, with_files: bool) -> Iterator[Sample]:
        try:
            layout, total = self._layout(file.schema_arrow), file.metadata.num_rows
        except VaricapError as error:  # the other shards may have the columns
            raise DamagedShardError(error.cause, *error.remedies) from None
        for notice in sorted(layout.notices):
            warn(f"{self.source}: {notice}")
        names = list(dict.fromkeys(filter(None, [layout.photo, layout.id, *layout.others])))
        names = file.schema_arrow.names if with_files else names
        repeated = set() if layout.id else _repeated_paths(file, layout.photo)
        start, failure = 0, None
        for group in range(file.num_row_groups):
            batches = file.iter_batches(_ROWS_AT_ONCE, [group], names, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            try:
                for number, row in enumerate(rows, start):
                    for key, cell in self._photos(row, layout, number, repeated):
                        sample = self._sample(key, cell, row, (number + 1) / total)
                        yield _with_files(sample.read(), row) if with_files else sample
            except damage() as error:  # the next group may be whole
                failure = error
            start += file.metadata.row_group(group).num_rows
        if failure:
            raise failure

    def _photo_columns(self, schema: Any) -> list[str]:
        """Return the columns of bytes, but for those whose names show them to be text."""
        columns = self.columns or ColumnNames()
        names = [each.name for each in schema if _holds_bytes(each.type)]
        names = [name for name in names if plain(name) not in _IDS]
        # An `output` or a `target` may as well be a picture.
        vague = [n for n in names if (is_prediction(n) or is_reference(n)) and not columns.caption]
        return [name for name in names if not caption_fields([name], columns)] or vague

    def _layout(self, schema: Any) -> _Layout:
        photos = self._photo_columns(schema)
        usual = [name for name in photos if plain(name) in _PHOTOS or is_photo_name(f".{name}")]
        wanted = plain(self.columns.image or "") if self.columns else ""
        named = [name for name in photos if wanted and plain(name) == wanted]
        lists = [name for name in photos if plain(name).removesuffix("s") in _PHOTOS]
        if len(found := named or usual or lists or photos) != 1:
            what = f"photos in {list_ids(found)}" if found else "no column of photos"
            raise self.damaged(f"has {what}. It needs one, called 'image'")
        notices = set[str]()
        if unused := [name for name in photos if name not in found]:
            notices.add(f"the photos are taken from {found[0]!r}, not from {list_ids(unused)}.")
        names = {plain(name): name for name in schema.names if name not in photos}
        if self.columns and wanted and not named and wanted not in names:
            raise unknown(f"column of {self.source}:", self.columns.image, schema.names)
        ids = (names[each] for each in (wanted or None, *_IDS) if each in names)
        others = [name for name in ("error_message",) if name in schema.names]
        if self.columns:
            captions = caption_fields(list(names.values()), self.columns, notices)
            if not captions and (self.columns.needed or self.columns.caption):
                cause = f"{self.source} has no column of captions among {list_ids(schema.names)}."
                raise VaricapError(cause, "name it with {caption_column}")
            others += captions
        return _Layout(found[0], next(ids, None), others, notices)

    def _photos(
        self, row: dict[str, Any], layout: _Layout, number: int, repeated: set[str]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each photo of a row with its key."""
        cells = _cells(row.pop(layout.photo))
        for place, cell in enumerate(cells):
            if not layout.id and cell.get("path") and cell["path"] not in repeated:
                yield cell["path"], cell
            else:
                key = (
                    id_of(row.get(layout.id or "")) or f"{PurePosixPath(self.source).stem}/{number}"
                )
                yield f"{key}.{place}" if cells[1:] else key, cell

    def _sample(
        self, key: str, cell: dict[str, Any], row: dict[str, Any], position: float
    ) -> Sample:
        photo, path = cell.get("bytes"), cell.get("path")
        try:
            if photo is None and path:
                photo = self._linked(path)
            elif photo is None:
                why = row.get("error_message")  # img2dataset's, for a download that failed
                raise VaricapError(f"it has no photo ({why})" if why else "it has no photo")
            elif len(photo) > MAX_PHOTO_BYTES:
                raise VaricapError(too_large(len(photo)))
            captions: Sequence[str] = ()
            if self.columns:
                with unless_lenient(self.columns):
                    captions = captions_of(row, self.columns)
        except VaricapError as error:
            return self.failed(key, str(error), position)
        return Sample(key, photo, captions, position=position)

    def _linked(self, path: str) -> Path:
        """Return the photo that a row gives by path alone.

        A stranger's file must not reach outside its own folder.
        """
        if self.file.is_local and "\0" not in path:
            home = Path(self.file.path).parent
            for photo in (home / path, Path(path)):  # `datasets` keeps a path as it was given
                if real_path(photo).is_relative_to(real_path(home)) and os.path.lexists(photo):
                    return photo
        raise VaricapError(
            f"it has only the path {path}, which names no photo in a local file's own folder"
        )


def _with_files(sample: Sample, row: dict[str, Any]) -> Sample:
    """Add the photo, each other column of bytes as a file, and the rest as a .json."""
    if not isinstance(photo := sample.content or sample.photo, bytes) or not photo:
        return sample
    fields, members = {}, {PHOTO_ENDING: photo}
    for name, value in row.items():
        content = value.get("bytes") if isinstance(value, dict) else value
        ending = re.sub(r"\W", "_", name.lower())
        if isinstance(content, bytes) and ending not in (*members, "json"):
            members[ending] = content
        else:
            fields[name] = value
    members["json"] = json.dumps(fields, default=id_of).encode()
    return sample._replace(files=Files(str(sample.key), members))


def _cells(value: Any) -> list[dict[str, Any]]:
    """Return a row's photos, each as `datasets` stores one. A row without any has an empty one."""
    photos = value if isinstance(value, list) and value else [value or None]
    return [each if isinstance(each, dict) else {"bytes": each} for each in photos]


def _repeated_paths(file: Any, column: str) -> set[str]:
    """Return the paths that can't be keys: `datasets` stores cats/0.jpg and dogs/0.jpg as 0.jpg."""
    return {path for path, count in Counter(_paths(file, column)).items() if count > 1}


def _paths(file: Any, column: str) -> Iterator[str]:
    leaves = (file.schema.column(place).path for place in range(len(file.schema)))
    paths = [each for each in leaves if _is_leaf(each, column, "path")]
    for group in range(file.num_row_groups if paths else 0):
        with suppress(*damage()):  # which reading the rows will report
            values = file.read_row_group(group, paths, use_threads=False).column(0).to_pylist()
            yield from (cell.get("path", "") for value in values for cell in _cells(value))


def _is_leaf(leaf: str, column: str, field: str) -> bool:
    return leaf.startswith(f"{column}.") and leaf.endswith(f".{field}")


def _holds_bytes(kind: Any) -> bool:
    types = arrow().types
    kind = getattr(kind, "value_type", kind)  # of a list
    if types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return any(
        each(kind) for each in (types.is_binary, types.is_large_binary, types.is_binary_view)
    )
