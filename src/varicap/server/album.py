"""A folder of photos under review. Its caption files are the truth, and may change at any time."""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from varicap.data.photos import photos_under
from varicap.errors import VaricapError
from varicap.files import writing_to
from varicap.progress import printable
from varicap.server.stores import FileStore, SidecarStore, inside
from varicap.text.caption import Verdict

NOTES = ".varicap-review.jsonl"  # what captions can't hold, such as who is reviewed


class Entry(TypedDict):
    id: str
    name: str
    captions: list[str]
    version: str  # changes with the captions
    state: str  # uncaptioned, captioned, reviewed, or unreadable
    agreement: float | None
    judge: str | None  # the signature of the one that gave the verdicts
    verdicts: dict[str, tuple[float, list[str]]]  # by caption
    problem: str | None


class ConflictError(Exception):
    def __init__(self, current: Entry) -> None:
        self.current = current


class Album:
    def __init__(self, folder: Path, out: Path | None) -> None:
        if not folder.is_dir():
            raise VaricapError(f"{folder} is not a folder. Name the folder of the photos.")
        self.folder = folder.resolve()
        self._store = FileStore(folder, out) if out else SidecarStore(self.folder)
        self._lock = threading.RLock()
        self._listing: list[str] | None = None
        self._names: dict[str, str] = {}  # by id
        self._notes: dict[str, dict[str, Any]] = {}
        with suppress(OSError, VaricapError):
            for line in inside(self.folder, self.folder / NOTES).read_bytes().split(b"\n"):
                with suppress(ValueError, TypeError, KeyError):  # a line that a kill cut short
                    note = dict(json.loads(line))
                    self._notes.setdefault(note.pop("photo"), {}).update(note)

    def scan(self) -> list[str]:
        """The ids of the photos that are in the folder now."""
        listing = photos_under(self.folder)
        with self._lock:
            if listing != self._listing:
                parents = {(self.folder / name).parent for name in listing}
                own = {each for each in parents if each.resolve().is_relative_to(self.folder)}
                names = [name for name in listing if self._is_own(self.folder / name, own)]
                self._store.locate(names)
                self._names = {_digest(name): name for name in names}
                self._listing = listing
            return list(self._names)

    def photo(self, key: str) -> Path:
        return inside(self.folder, self.folder / self._name(key))

    def entry(self, key: str) -> Entry:
        with self._lock:
            name, problem = self._name(key), None
            try:
                captions = self._store.read(name)
            except (VaricapError, OSError) as error:
                captions, problem = [], printable(str(error))
            note = self._notes.get(name, {})
        verdicts = note["verdicts"] if isinstance(note.get("verdicts"), dict) else {}
        state = "reviewed" if note.get("reviewed") else "captioned" if captions else "uncaptioned"
        return Entry(
            id=key,
            name=printable(name),
            captions=captions,
            version=_digest(captions),
            state="unreadable" if problem else state,
            agreement=note.get("agreement"),
            judge=note.get("judge"),
            verdicts={each: verdicts[each] for each in captions if each in verdicts},
            problem=problem,
        )

    def save(self, key: str, captions: list[str], version: str, *, reviewed: bool) -> Entry:
        """A person's edit of the captions that had `version`."""
        captions = [text for each in captions if (text := " ".join(each.split()))]
        with self._lock:
            current = self.entry(key)
            if current["problem"]:
                raise VaricapError(current["problem"])
            if current["captions"] != captions:
                if current["version"] != version:
                    raise ConflictError(current)
                self._store.write(self._name(key), captions)
            self._note(key, reviewed=reviewed)
            return self.entry(key)

    def fill(self, key: str, captions: list[str], agreement: float) -> None:
        """A model's captions, unless the photo has got some meanwhile."""
        with self._lock:
            if self.entry(key)["state"] == "uncaptioned":
                self._store.write(self._name(key), captions)
                self._note(key, agreement=round(agreement, 1))

    def note_verdicts(self, key: str, judge: str, verdicts: Mapping[str, Verdict]) -> None:
        with self._lock:
            self._note(key, judge=judge, verdicts=dict(verdicts))

    def _is_own(self, path: Path, folders: set[Path]) -> bool:
        if path.parent not in folders:
            return False
        return not path.is_symlink() or path.resolve().is_relative_to(self.folder)

    def _name(self, key: str) -> str:
        if key not in self._names and key not in self.scan():
            raise HTTPException(404, "This photo is no longer in the folder.")
        return self._names[key]

    def _note(self, key: str, **facts: object) -> None:
        note = self._notes.setdefault(name := self._name(key), {})
        if facts.items() <= note.items():
            return
        with writing_to(path := inside(self.folder, self.folder / NOTES)), path.open("a") as file:
            file.write("\n" + json.dumps({"photo": name, **facts}))
            file.flush()
            os.fsync(file.fileno())
        note.update(facts)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
