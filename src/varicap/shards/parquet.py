"""Parquet files that hold photos, as `datasets` and img2dataset write them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from varicap.errors import NotInstalledError, VaricapError, list_ids, unknown
from varicap.files import real_path
from varicap.shards.captions import caption_fields, captions_of
from varicap.shards.shard import MAX_PHOTO_BYTES, FileShard, Sample, too_large
from varicap.shards.storage import StoredFile
from varicap.text.names import is_photo_name
from varicap.text.readers.columns import IMAGE_IDS, plain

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
    """What pyarrow raises on damaged bytes."""
    return arrow().ArrowException, OSError, UnicodeDecodeError


@contextmanager
def open_parquet(stored: StoredFile) -> Iterator[Any]:
    """It is read page by page, since one group of rows may take gigabytes."""
    with stored.open(cache_type="none") as file:
        yield arrow().parquet.ParquetFile(file, buffer_size=_BYTES_A_REQUEST, pre_buffer=False)


class _Layout(NamedTuple):
    photo: str
    id: str | None
    others: list[str]


class ParquetShard(FileShard):
    def samples(self) -> Iterator[Sample]:
        try:
            with open_parquet(self.file) as file:
                yield from self._samples(file)
        except damage() as error:
            how = f"is cut short or damaged ({str(error).strip()[:100]}). Fetch it again"
            raise self.damaged(how) from None

    def _samples(self, file: Any) -> Iterator[Sample]:
        layout, total = self._layout(file.schema_arrow), file.metadata.num_rows
        names = list(dict.fromkeys(filter(None, [layout.photo, layout.id, *layout.others])))
        start, failure = 0, None
        for group in range(file.num_row_groups):
            batches = file.iter_batches(_ROWS_AT_ONCE, [group], names, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            try:
                for number, row in enumerate(rows, start):
                    yield self._sample(row, layout, number, (number + 1) / total)
            except damage() as error:  # the next group may be whole
                failure = error
            start += file.metadata.row_group(group).num_rows
        if failure:
            raise failure

    def _layout(self, schema: Any) -> _Layout:
        photos = [each.name for each in schema if _may_hold_photos(each.type)]
        usual = [name for name in photos if plain(name) in _PHOTOS or is_photo_name(f".{name}")]
        if len(found := usual or photos) != 1:
            what = f"photos in {list_ids(found)}" if found else "no column of photos"
            if self.columns and not found:
                cause = f"{self.source} holds no photos."
                raise VaricapError(cause, "name their folder with {images}")
            raise self.damaged(f"has {what}. It needs one, called 'image'")
        names = {plain(name): name for name in schema.names if name not in photos}
        wanted = self.columns and self.columns.image
        if wanted and plain(wanted) not in names:
            raise unknown(f"column of {self.source}:", wanted, names.values())
        ids = (names[each] for each in ([plain(wanted)] if wanted else _IDS) if each in names)
        others = [name for name in ("error_message",) if name in schema.names]
        if self.columns:
            if not (captions := caption_fields(list(names.values()), self.columns)):
                cause = f"{self.source} has no column of captions among {list_ids(schema.names)}."
                raise VaricapError(cause, "name it with {caption_column}")
            others += captions
        return _Layout(found[0], next(ids, None), others)

    def _sample(self, row: dict[str, Any], layout: _Layout, number: int, position: float) -> Sample:
        cell = row.pop(layout.photo)
        photo, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
        key = row[layout.id] if layout.id else path
        key = int(key) if isinstance(key, float) and key.is_integer() else key
        key = f"{PurePosixPath(self.source).stem}/{number}" if key in (None, "") else str(key)
        try:
            if photo is None and path:
                photo = self._linked(path)
            elif photo is None:
                why = row.get("error_message")  # img2dataset's, for a download that failed
                raise VaricapError(f"it has no photo ({why})" if why else "it has no photo")
            elif len(photo) > MAX_PHOTO_BYTES:
                raise VaricapError(too_large(len(photo)))
            captions = captions_of(row, self.columns) if self.columns else ()
        except VaricapError as error:
            return self.failed(key, str(error), position)
        return Sample(key, photo, captions, position=position)

    def _linked(self, path: str) -> Path:
        """`datasets` may store only a path. A stranger's file must not reach any photo by it."""
        if self.file.is_local and "\0" not in path:
            home = Path(self.file.path).parent
            for photo in (home / path, Path(path)):  # `datasets` keeps a path as it was given
                if real_path(photo).is_relative_to(real_path(home)) and os.path.lexists(photo):
                    return photo
        raise VaricapError(
            f"it has only the path {path}, which names no photo in a local file's own folder"
        )


def _may_hold_photos(kind: Any) -> bool:
    types = arrow().types
    if types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return any(
        each(kind) for each in (types.is_binary, types.is_large_binary, types.is_binary_view)
    )
