"""WebDataset's tar files. Neighbours that share a name up to its first dot are one sample."""

import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from varicap.captions.names import is_photo_name
from varicap.captions.readers.columns import ColumnNames, plain
from varicap.captions.readers.photo_files import PHOTO_START
from varicap.captions.readers.sidecars import text_stems
from varicap.core.errors import VaricapError, counted, excerpt, list_ids, warn
from varicap.photos.shard import MAX_PHOTO_BYTES, Files, FileShard, Sample, too_large
from varicap.photos.shard_captions import caption_fields, captions_of, id_of, unless_lenient

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_PACKINGS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
}
_BYTES_A_REQUEST = 8 << 20
_MOST_PADDING = 4096  # blocks of zeros. More are a hole, as an unfinished download leaves
_MOST_FILES = 32  # in memory. All of IMG.0001.jpg to IMG.9999.jpg have one key
_NO_SAMPLE = re.compile(r"__[^/]*__($|/)|(.*/)?\.[^/]*$")  # WebDataset's metadata, or hidden


class _Header(tarfile.TarInfo):
    """A header that reports being missing or damaged, which tarfile takes for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        try:
            header = super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            archive.zeros += 1
            archive.has_holes |= archive.zeros > _MOST_PADDING
            raise
        except tarfile.InvalidHeaderError:  # type: ignore[attr-defined]
            archive.has_holes = True
            raise
        archive.zeros = 0
        return header


class _Archive(tarfile.TarFile):
    tarinfo = _Header
    ignore_zeros = True  # reads on after a damaged header, and through archives that were joined
    zeros, has_holes = 0, False

    def files(self) -> Iterator[tarfile.TarInfo]:
        while member := self.next():
            self.members.clear()  # type: ignore[attr-defined]
            if not (member.isdir() or "/._" in f"/{member.name}"):  # macOS adds those as it packs
                yield member

    def content(self, member: tarfile.TarInfo) -> bytes | str:
        """Return a file's bytes, or the reason why there are none."""
        if member.size > MAX_PHOTO_BYTES:
            return too_large(member.size)
        if not member.isfile() or not (opened := self.extractfile(member)):
            return "it is a link. Pack it with `tar --dereference --hard-dereference`"
        data = opened.read()
        try:
            if member.name.endswith(".gz"):
                data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_PHOTO_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            return f"it is damaged ({error})"
        return data if len(data) <= MAX_PHOTO_BYTES else too_large(len(data))


@dataclass
class _Group:
    """Neighbouring files that have one key."""

    key: str
    continues: bool = False  # the group before it, which grew too large
    files: dict[str, bytes | str] = field(default_factory=dict)  # by their endings
    zipped: set[str] = field(default_factory=set)  # the endings that had .gz after them

    def name(self, ending: str) -> str:
        return f"{self.key}.{ending}" if ending else self.key

    def photos(self) -> list[str]:
        named = [ending for ending in self.files if is_photo_name(f".{ending}")]
        return named or [
            ending
            for ending, data in self.files.items()
            if isinstance(data, bytes) and PHOTO_START.match(data)
        ]

    def members(self, photo: str, chosen: list[str]) -> dict[str, bytes]:
        """Return the files that could be read, but for those of the other `chosen` photos."""
        others = {stem for each in chosen if each != photo for stem in text_stems(each)}
        own = text_stems(photo) if "." in photo else ()  # trainers find no cat.7.jpg
        members = {}
        for ending, data in self.files.items():
            stem, _, last = ending.rpartition(".")
            if isinstance(data, bytes) and (stem in own or not {ending, stem} & others):
                name = last if stem in own and last not in self.files else ending
                if ending in self.zipped and name != "json":
                    name, data = f"{name}.gz", gzip.compress(data, mtime=0)
                members[name] = data
        return members


class TarShard(FileShard):
    def samples(self, *, with_files: bool = False) -> Iterator[Sample]:
        keys: set[str] = set()
        strays: dict[str, list[str]] = {}  # files whose photo may lie elsewhere in the archive
        unused: list[str] = []
        unread: list[str] = []
        notices: set[str] = set()
        for group, position in self._groups(unused):
            photos = group.photos()
            chosen = [each for each in photos if self._is_named(each)]
            chosen = chosen or [each for each in photos if "." not in each] or photos
            unused += [group.name(each) for each in photos if each not in chosen]
            for ending in chosen:
                # The key alone names a.jpg, but not the a.png after it, nor b.1.jpg beside b.2.jpg.
                is_own = ending == chosen[0] and not ("." in ending and chosen[1:])
                key = group.key if is_own and not group.continues else group.name(ending)
                keys.add(group.key)
                sample = self._sample(key, ending, group, position, notices)
                if with_files:
                    sample = sample._replace(files=Files(key, group.members(ending, chosen)))
                yield sample
            if with_files:
                unread += [group.name(e) for e, why in group.files.items() if isinstance(why, str)]
            if not photos and list(group.files) == [""]:  # such as a README
                unused.append(group.key)
            elif not photos:
                strays[group.key] = list(map(group.name, group.files))
        for key, names in strays.items():
            if key not in keys:
                yield self.failed(key, f"it has no photo, only {list_ids(names)}", 1)
        if (self.columns or with_files) and (apart := [key for key in strays if key in keys]):
            notices.add(
                f"the files of {counted(len(apart), 'sample')}, such as {apart[0]}, lie apart. "
                "They must be neighbours, as `tar --sort=name` stores them."
            )
        if unread:
            notices.add(f"links, damaged and very large files are not copied: {list_ids(unread)}.")
        if unused:
            notices.add(
                f"passed over {counted(len(unused), 'file')}, such as {unused[0]}, for being in no "
                "sample, or beside a sample's own photo."
            )
        for notice in sorted(notices):
            warn(f"{self.source}: {notice}")

    def _groups(self, unused: list[str]) -> Iterator[tuple[_Group, float]]:
        with self.file.open(block_size=_BYTES_A_REQUEST) as file:
            group = None
            try:
                archive = _Archive.open(
                    fileobj=_unpacked(file), mode="r|", encoding="utf-8", errors="backslashreplace"
                )
                for member in archive.files():
                    if _NO_SAMPLE.match(path := member.name.removeprefix("./")):
                        unused.append(path)
                        continue
                    folder, slash, name = path.removesuffix(".gz").rpartition("/")
                    stem, _, ending = name.partition(".")
                    following = _following(group, folder + slash + stem, ending)
                    if group and following is not group:
                        yield group, min(1, file.tell() / max(1, self.file.size))
                    group = following
                    group.files[ending] = "it is cut off"
                    group.files[ending] = archive.content(member)
                    if path.endswith(".gz"):
                        group.zipped.add(ending)
                whole = archive.zeros and not archive.has_holes
                how = "is damaged" if archive.has_holes else "is cut short"
                fault = None if whole else f"{how}, so samples may be missing"
            except (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                fault = f"is cut short or damaged ({error})"
        if group:
            yield group, 1
        if fault:
            raise self.unreadable(fault)

    def _is_named(self, ending: str) -> bool:
        return bool(
            self.columns and self.columns.image and plain(self.columns.image) == plain(ending)
        )

    def _sample(
        self, key: str, ending: str, group: _Group, position: float, notices: set[str]
    ) -> Sample:
        try:
            if isinstance(photo := group.files[ending], str):
                raise VaricapError(photo)
            if not (columns := self.columns):
                return Sample(key, photo, position=position)
            texts = _texts(group, ending)
            if columns.image not in (None, "__key__") and not self._is_named(ending):
                key = _named_id(texts, columns) + key.removeprefix(group.key)
            captions: Sequence[str] = ()
            with unless_lenient(columns):
                record = texts if caption_fields(list(texts), columns) else texts | _fields(texts)
                captions = captions_of(record, columns, notices)
            return Sample(key, photo, captions, position=position)
        except VaricapError as error:
            return self.failed(key, str(error), position)


def _unpacked(file: Any) -> Any:
    """Decompress files that were joined too, of which tarfile would read the first."""
    start = file.read(max(map(len, _PACKINGS)))
    file.seek(0)
    return next((way(file) for mark, way in _PACKINGS.items() if start.startswith(mark)), file)


def _following(group: _Group | None, key: str, ending: str) -> _Group:
    """Return the group that the next file belongs in."""
    if not group or key != group.key or ending.lower() in map(str.lower, group.files):
        return _Group(key)
    last = next(reversed(group.files))
    if len(group.files) > _MOST_FILES and last.rpartition(".")[0] != ending.rpartition(".")[0]:
        return _Group(key, continues=True)
    return group


def _texts(group: _Group, photo: str) -> dict[str, Any]:
    """Return the files by their endings. To cat.7.jpg, cat.7.txt is the `txt`."""
    files = {e.lower(): data for e, data in group.files.items() if isinstance(data, bytes)}
    stems = text_stems(photo.lower())
    return files | {e.rpartition(".")[2]: files[e] for e in files if e.rpartition(".")[0] in stems}


def _fields(texts: dict[str, Any]) -> dict[str, Any]:
    try:
        fields = json.loads(texts.get("json", "{}"))
    except (ValueError, RecursionError) as error:
        raise VaricapError(f"its .json is damaged ({error})") from None
    return fields if isinstance(fields, dict) else {}


def _named_id(texts: dict[str, Any], columns: ColumnNames) -> str:
    record = texts | _fields(texts)
    named = (value for name, value in record.items() if plain(name) == plain(columns.image or ""))
    if not (key := id_of(next(named, None))):
        raise VaricapError(f"it has no id called {excerpt(columns.image)} among {list_ids(record)}")
    return key
