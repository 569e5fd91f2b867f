"""A WebDataset shard with all the files of another shard's samples, and their new captions."""

import gzip
import io
import json
import re
import tarfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import IO, Any

from varicap.captions.names import is_photo_name
from varicap.jobs.job import Record, Work
from varicap.photos.shard import Files, Sample


def write_tar(
    file: IO[bytes],
    done: Iterable[tuple[Sample, Record]],
    earlier: Iterable[Sample],
    unseen: Collection[Record],
    work: Work,
) -> None:
    """Write the samples that are `done`, and then the `earlier` ones that they don't replace.

    `unseen` holds, once `done` has run out, the rows that stay although no sample was read.
    """
    written: dict[str, list[int]] = {}  # the checksums of each name's photos
    with tarfile.open(fileobj=file, mode="w|") as archive:

        def add(name: str, members: Mapping[str, bytes]) -> None:
            written.setdefault(name, []).append(_checksum(members))
            name += f"#{len(written[name])}" if written[name][1:] else ""
            for ending, content in members.items():
                header = tarfile.TarInfo(f"{name}.{ending}" if ending else name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))

        for sample, record in done:
            if sample.files:
                add(_name(sample.files.name), _with_captions(sample.files, record, work))
        kept = {_name(str(each.key)) for each in unseen}
        for files in filter(None, (each.files for each in (earlier if unseen else ()))):
            now = written.get(name := _name(files.name), [])
            if not now or (name in kept and _checksum(files.members) not in now):
                add(name, files.members)


def _checksum(members: Mapping[str, bytes]) -> int:
    return zlib.crc32(next((data for e, data in members.items() if is_photo_name(f".{e}")), b""))


def _name(key: str) -> str:
    """Return a name that stays inside the archive, and that WebDataset won't cut at a dot."""
    key = re.sub(r"#\d+$", "", key)
    key = key.rpartition(".")[0] if is_photo_name(key) else key
    *folders, last = [each for each in key.replace("\0", "").split("/") if each.strip(".")] or ["_"]
    return "/".join([*folders, last.replace(".", "_")])


def _with_captions(files: Files, record: Record, work: Work) -> dict[str, bytes]:
    """Add the captions to the .json. No text is null, of which `datasets` would make a type."""
    members = dict(files.members)
    ending = next((each for each in members if each.lower() == "json"), "json")
    if (fields := _object_in(content := members.pop(ending, b"{}"))) is None:
        members["original.json"], fields = content, {}
    text = _own_text(files)
    fields["caption"] = fields.get("caption") or text
    new: dict[str, object] = {"captions": record.captions, "truth": record.truth}
    if files.texts and fields["caption"] != text:
        new["caption"] = text
    if work.scores:
        new |= {"scores": record.scores, "doubts": list(map(", ".join, record.doubts or ()))}
    # open_clip draws among fields that hold a text each, and not from a list.
    texts = dict(enumerate(record.captions))
    new |= {f"caption_{place + 1}": texts.get(place, "") for place in range(work.wanted)}
    new["captions_error"] = str(record.error or "")
    for name, value in new.items():
        if name in fields and fields[name] not in (None, "", value):
            _keep_as_original(fields, name)
        fields[name] = value
    return members | {"json": json.dumps(fields).encode()}


def _own_text(files: Files) -> str:
    texts = [files.members["txt"]] if "txt" in files.members else files.texts
    if "txt.gz" in files.members:
        texts = [gzip.decompress(files.members["txt.gz"])]
    return "\n".join(each.decode("utf-8-sig", "replace").strip() for each in texts)


def _object_in(content: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(content), dict):
            return fields
    return None


def _keep_as_original(fields: dict[str, Any], name: str) -> None:
    free = name
    while free in fields:
        free = f"original_{free}"
    fields[free] = fields[name]
