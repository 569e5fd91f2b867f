"""Which part each shard has, and which of those are still to be made."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from varicap.captions.readers.detect import METADATA_FILES
from varicap.core.errors import VaricapError, counted, list_ids, warn
from varicap.core.progress import say
from varicap.core.threads import read_ahead
from varicap.jobs.options import JobOptions
from varicap.jobs.part_sink import Task
from varicap.jobs.parts import (
    DIGEST_LENGTH,
    FORMAT_VERSION,
    PART,
    UNFINISHED,
    Manifest,
    PartFolder,
    Summary,
    other_name,
    other_settings,
    telling,
)
from varicap.jobs.pilot import Pilot
from varicap.photos.loose import (
    PHOTOS,
    USUAL_PHOTOS,
    PhotoShard,
    cut,
    folder_of,
    shards_for,
    storable,
)
from varicap.photos.shard import DamagedShardError, Sample, Shard, with_unique_keys
from varicap.photos.sources import split_suffix
from varicap.photos.storage import StorageError

_LONGEST_NAME = 200  # bytes
_OPENING = 64  # the samples by which a shard is known
# `datasets` takes a file with such a word for a split or for notes, and then loads only some parts.
_SPECIAL_WORDS = "train|training|validation|valid|dev|val|test|testing|eval|evaluation|metadata"
_SPECIAL = re.compile(rf"(?<![^-._ 0-9])({_SPECIAL_WORDS})(?![^-._ 0-9])")


class Plan(NamedTuple):
    finished: list[Summary]  # of this share
    tasks: list[Task]
    damaged: int  # the parts that can't be read, and that this command can't make again


def plan_parts(
    sources: Sequence[Sample | Shard],
    folder: PartFolder,
    settings: Mapping[str, object],
    options: JobOptions,
    pilot: Pilot | None,
) -> Plan:
    photos = [each for each in sources if isinstance(each, Sample)]
    wanted = Manifest(settings, shards_for(len(photos)))
    manifest = folder.claim(wanted, overwrite=options.overwrite)
    if len(photos) > 10 * USUAL_PHOTOS * manifest.photo_shards:
        cause = f"{folder.name} was cut into parts for far fewer photos."
        raise VaricapError(cause, "choose another {out}")
    files = _survey(folder, manifest, options.overwrite)
    if sum(_upgrade(folder, file, summary) for file, summary in files.items()):
        files = _survey(folder, manifest, options.overwrite)
    shards = _usual_names([each for each in sources if isinstance(each, Shard)])
    if folder.has_tars:
        _say_uncopied_tables(photos)
    loose = cut(_as_named_before(photos, folder, files), manifest.photo_shards)
    shards |= {f"{PHOTOS}-{at:05}": PhotoShard(each, folder.has_tars) for at, each in loose.items()}
    share = _own_parts(shards, list(shards)[options.share()], folder, files)
    if pilot:
        parts = {name: pilot.part_of(shard) for name, shard in share.items()}
        share = {name: part for name, part in parts.items() if isinstance(part, Shard)}

    def finished(name: str) -> Summary | None:
        shard, summary = share[name], files.get(PART.format(name))
        is_done = (
            summary
            and (summary.source, summary.stamp) == (shard.source, shard.stamp())
            and not summary.mendable
            and not (options.retry_failed and (summary.failed or summary.fault))
            and UNFINISHED.format(name) not in files
            and not folder.lacks_tar(name, summary)
            and folder.table(PART.format(name)) is not None
        )
        return summary if is_done else None

    found = dict(zip(share, read_ahead(finished, share, ahead=4), strict=True))
    tasks = []
    for name in (each for each in share if not found[each]):
        stored = files.get(PART.format(name)) or files.get(UNFINISHED.format(name))
        former = stored.source if stored else None
        ways = options.retry_failed, pilot is not None
        tasks.append(Task(name, share[name], former, folder, manifest.digest, *ways))
    own = {PART.format(name) for name in share}
    others = [file for file in files if file not in own and not file.startswith(".")]
    damaged = _check_others(folder, others) if options.share().step == 1 and not pilot else 0
    return Plan(list(filter(None, found.values())), tasks, damaged)


def _say_uncopied_tables(photos: Sequence[Sample]) -> None:
    homes = {Path(str(each.photo)).parent for each in photos}
    tables = (top / name for top in homes | {h.parent for h in homes} for name in METADATA_FILES)
    if found := sorted(str(each) for each in tables if os.path.isfile(each)):  # noqa: PTH113
        warn(f"The tars get the files beside each photo, but no column of {list_ids(found)}.")


def _survey(folder: PartFolder, manifest: Manifest, overwrite: bool) -> dict[str, Summary | None]:
    """Return each file's summary, or None for a damaged one. Files of other settings must go."""

    def summary_of(file: str) -> Summary | None:
        if (summary := folder.summary(file)) and summary.settings != manifest.digest:
            if not (overwrite or file.startswith(".")):
                raise other_settings(f"{folder.name}/{file}")
            if not file.startswith(".") or PART.format(files[file]) not in files:
                folder.remove_tar(files[file])
            folder.remove(file)
        return summary

    files = folder.part_files()
    found = zip(files, read_ahead(summary_of, files), strict=True)
    now = {file: each for file, each in found if not each or each.settings == manifest.digest}
    return {file: now[file] for file in folder.part_files() if file in now}


def _upgrade(folder: PartFolder, file: str, summary: Summary | None) -> bool:
    """Give a file of format 1 the column `shard`, since readers want all parts alike."""
    if not summary or summary.format_version == FORMAT_VERSION:
        return False
    if folder.summary(file) == summary and (table := folder.table(file)):
        records = [r._replace(shard=_origin(str(r.key), summary)) for r in folder.records(file)]
        folder.write(file, records, summary, doubts="doubts" in table.column_names)
    if not folder.file(name := _SPECIAL.sub(r"\1set", file)):
        folder.rename(file, name)
    return True


def _origin(key: str, summary: Summary) -> str | None:
    if summary.source != PHOTOS:
        return storable(summary.source)
    return folder_of(key) if os.path.lexists(key) else None


def _check_others(folder: PartFolder, files: Sequence[str]) -> int:
    """Tell of the parts whose shards the command doesn't name, and count the damaged ones."""
    tables = zip(files, read_ahead(folder.table, files, ahead=4), strict=True)
    if files:
        say(f"Keeping {counted(len(files), 'part')} of other shards: {list_ids(files, 3)}.")
    damaged = [file for file, table in tables if table is None]
    for file in damaged:
        warn(f"{folder.name}/{file} is damaged. Delete it, and name its shard to make it again.")
    return len(damaged)


def _usual_names(shards: Sequence[Shard]) -> dict[str, Shard]:
    """Name the shards after their paths below the folder that they share."""
    shards = sorted(shards, key=lambda each: each.source)
    top = posixpath.commonprefix([each.source for each in shards]).rpartition("/")[0]
    named: dict[str, Shard] = {}
    for shard in shards:
        name = split_suffix(shard.source.removeprefix(top))[0].replace("/", "-").replace(":", "")
        name = storable(name).encode()[-_LONGEST_NAME:].decode(errors="ignore")
        name = _SPECIAL.sub(r"\1set", name.lstrip("-._"))  # readers skip . and _
        is_free = name and name not in named and not name.startswith(f"{PHOTOS}-")
        named[name if is_free else other_name(name, shard)] = shard
    return named


def _own_parts(
    shards: Mapping[str, Shard],
    names: Sequence[str],
    folder: PartFolder,
    files: dict[str, Summary | None],
) -> dict[str, Shard]:
    """Give the shards of these `names` the parts that they had, or else parts of no other shard."""
    stored = {file: each for file, each in files.items() if each and each.source != PHOTOS}
    part_of = {file: file.lstrip(".").rpartition(".")[0] for file in stored}
    taken = {part_of[file]: each.source for file, each in stored.items()}  # finished ones come last
    earlier = {source: name for name, source in taken.items()}
    named = {each.source for each in shards.values()}
    orphans = {file: each for file, each in stored.items() if each.source not in named}
    signs = {sign for each in orphans.values() for sign in _signs(each.source, each.stamp)}

    def before_moving(name: str) -> list[str]:
        shard = shards[name]
        if not orphans or shard.source == PHOTOS:
            return []
        own = shard.source in earlier and files.get(PART.format(earlier[shard.source]))
        stamp = shard.stamp()  # which may have to open the shard
        if (own and own.stamp == stamp) or not signs & _signs(shard.source, stamp):
            return []
        with suppress(DamagedShardError, StorageError):
            opening = {each.digest()[:DIGEST_LENGTH] for each in islice(shard.samples(), _OPENING)}
            alike = (file for file, each in orphans.items() if each.first_digest in opening)
            return [part_of[file] for file in alike if _holds(shard, folder, file, orphans[file])]
        return []

    share: dict[str, Shard] = {}
    for name, found in zip(names, read_ahead(before_moving, names, ahead=4), strict=True):
        shard, other = shards[name], other_name(name, shards[name])
        new = other if name in taken or PART.format(other) in files else name
        moved = next((each for each in found if each not in share), None)
        own = earlier.get(shard.source)  # which it has, if it has taken the place of another
        if own and moved and moved in map(part_of.get, files):
            _move_part(folder, files, moved, own)
        share[own or moved or new] = shard
    return share


def _move_part(folder: PartFolder, files: dict[str, Summary | None], old: str, new: str) -> None:
    for form in (PART, UNFINISHED):
        files.pop(form.format(new), None)
        folder.remove(form.format(new))
        if form.format(old) in files:
            folder.rename(form.format(old), form.format(new))
            files[form.format(new)] = files.pop(form.format(old))
    folder.remove_tar(old)


def _signs(source: str, stamp: str) -> set[str]:
    """Return a shard's name and size, of which one that has moved keeps at least one."""
    return {split_suffix(posixpath.basename(source))[0], _size(stamp)}


def _size(stamp: str) -> str:
    return stamp.partition(" ")[0]


def _holds(shard: Shard, folder: PartFolder, file: str, summary: Summary) -> bool:
    """Whether a shard has a part's samples. At the same size, the first ones suffice."""
    enough = _OPENING if _size(summary.stamp) == _size(shard.stamp()) else None
    missing = {(each.key, each.digest) for each in telling(folder.records(file))[:enough]}
    for sample in with_unique_keys(shard.samples()):
        missing.discard((storable(sample.key), sample.digest()[:DIGEST_LENGTH]))
        if not missing:
            return True
    return False


def _as_named_before(
    photos: Sequence[Sample], folder: PartFolder, files: Mapping[str, Summary | None]
) -> list[Sample]:
    """Give each photo the path that its row has, however this command spells it."""
    keys: dict[tuple[str, str], str] = {}  # by folder and name
    parts = [file for file, each in files.items() if photos and each and each.source == PHOTOS]
    for table in filter(None, read_ahead(folder.table, parts, ahead=4)):
        for home, key in zip(table["shard"].to_pylist(), table["image"].to_pylist(), strict=True):
            keys[home, posixpath.basename(key)] = key
    named: dict[object, Sample] = {}
    for each in photos:
        if each.key == each.photo:
            place = folder_of(str(each.key)), storable(Path(str(each.key)).name)
            named.setdefault(place, each._replace(key=keys.get(place, each.key)))
        else:
            named[each.key] = each
    return list(named.values())
