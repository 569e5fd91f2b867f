"""A folder of photos under review. Its caption files are the truth, and may change at any time."""

import hashlib
import re
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from varicap.captions.stores.caption_file import check_captions_file
from varicap.captions.stores.file_store import FileStore
from varicap.captions.stores.notes import Facts, Verdicts
from varicap.captions.stores.store import Store
from varicap.captions.stores.text_store import TextStore, inside
from varicap.core.errors import ItemError, VaricapError
from varicap.core.files import FileStamp, real_path, stamp_of
from varicap.core.progress import printable
from varicap.photos.decoding import photos_under, thumbnail

_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\ufeff]")  # a file would not give these back


class Entry(TypedDict):
    id: str  # of no photo in any other folder or captions file
    name: str
    captions: list[str]
    version: str  # the picture's, a dash, and the captions'
    state: str  # uncaptioned, captioned, reviewed, or unreadable
    agreement: float | None
    judge: str | None  # the signature of the one that gave the verdicts
    verdicts: Verdicts
    problem: str | None


class Finding(NamedTuple):
    """What a model made of a photo, when it was as `entry` has it."""

    entry: Entry
    captions: list[str]
    facts: Facts


class ConflictError(Exception):
    def __init__(self, current: Entry) -> None:
        self.current = current


class ReviewFolder:
    def __init__(self, folder: Path, out: Path | None, exclude: Sequence[str] = ()) -> None:
        if not folder.is_dir():
            raise VaricapError(f"{folder} is not a folder. Name the folder of the photos.")
        if out:
            check_captions_file(out, overwrite=True)
        self.folder, self._as_given = folder.resolve(), folder
        self._exclude = exclude
        self._identity = str(self.folder), out and str(out.resolve())
        self.store: Store = FileStore(out) if out else TextStore(self.folder)
        self._lock = threading.RLock()
        self._listing: list[str] | None = None
        self._photos: dict[str, tuple[str, Path]] = {}  # by id, each one's name and path
        self._damaged: dict[tuple[str, FileStamp | None], str] = {}

    def scan(self) -> list[str]:
        """The ids of the photos that are in the folder now."""
        listing = photos_under(self.folder, self._exclude)
        with self._lock:
            photos = self._photos
            if listing != self._listing:
                parents = {(self.folder / name).parent for name in listing}
                own = {each for each in parents if each.resolve().is_relative_to(self.folder)}
                names = (name for name in listing if self._is_own(self.folder / name, own))
                photos = {_digest((self._identity, n)): (n, self._as_given / n) for n in names}
            self.store.locate([path for _, path in photos.values()])
            self._photos, self._listing = photos, listing
            return list(photos)

    def photo(self, key: str) -> Path:
        return inside(self.folder, self._find(key)[1])

    def thumbnail(self, key: str, side: int) -> bytes:
        path = self.photo(key)
        stamp = stamp_of(path)
        try:
            return thumbnail(path, side)
        except ItemError as error:
            self._damaged[key, stamp] = printable(str(error))
            raise

    def entry(self, key: str) -> Entry:
        with self._lock:
            name, photo = self._find(key)
            stamp = stamp_of(photo)
            captions, facts, problem = [], Facts(), self._damaged.get((key, stamp))
            try:
                captions = self.store.read(photo)
                facts = self.store.facts(photo, captions)
            except VaricapError as error:
                problem = printable(str(error))
        verdicts = facts["verdicts"] if isinstance(facts.get("verdicts"), dict) else {}
        state = "reviewed" if facts.get("reviewed") else "captioned" if captions else "uncaptioned"
        return Entry(
            id=key,
            name=printable(name),
            captions=captions,
            version=f"{_digest(stamp and stamp[:2])}-{_digest(captions)}",
            state="unreadable" if problem else state,
            agreement=facts.get("agreement"),
            judge=facts.get("judge"),
            verdicts={each: verdicts[each] for each in captions if each in verdicts},
            problem=problem,
        )

    def present_entry(self, key: str) -> Entry:
        """Return an entry, unless its photo has gone since the last scan."""
        if not self._find(key)[1].exists():
            raise _gone()
        return self.entry(key)

    def entries(self, keys: Sequence[str]) -> list[Entry]:
        """Return the entries of those photos that are still there."""
        found = []
        for key in keys:
            with self._lock:
                found += [self.entry(key)] if key in self._photos else []
        return found

    def save(self, key: str, captions: list[str], version: str, *, reviewed: bool = True) -> Entry:
        """Save a person's edit, or approval, of the photo and the captions that had `version`."""
        photo = self._find(key)[1]
        with self._lock, self.store.changing(photo):
            current = self.present_entry(key)
            if current["problem"]:
                raise VaricapError(current["problem"])
            captions = _edited(current["captions"], captions)
            is_changed = captions != current["captions"]
            # A save that is sent again, after its answer was lost, has the old captions' version.
            compared = None if is_changed else version.find("-")
            if current["version"][:compared] != version[:compared]:
                raise ConflictError(current)
            if reviewed and captions and (is_changed or current["state"] != "reviewed"):
                self.store.note(photo, captions, Facts(reviewed=True))
            if is_changed:
                self.store.write({photo: captions})
            return self.entry(key)

    def fill(self, findings: Sequence[Finding]) -> None:
        """Store findings for photos of one file. Whatever has changed meanwhile stays as it is."""
        with self._lock:
            known = [each for each in findings if each.entry["id"] in self._photos]
            photos = [self._photos[each.entry["id"]][1] for each in known]
            with self.store.changing(photos[0]) if photos else nullcontext():
                new: dict[Path, list[str]] = {}
                for photo, (entry, captions, facts) in zip(photos, known, strict=True):
                    if self.entry(entry["id"])["version"] == entry["version"]:
                        self.store.note(photo, captions, facts)
                        if not entry["captions"]:
                            new[photo] = captions
                if new:
                    self.store.fill(new)

    def _is_own(self, path: Path, folders: set[Path]) -> bool:
        if path.parent not in folders:
            return False
        return not path.is_symlink() or real_path(path).is_relative_to(self.folder)

    def _find(self, key: str) -> tuple[str, Path]:
        with self._lock:
            if key not in self._photos and key not in self.scan():
                raise _gone()
            return self._photos[key]


def _edited(old: list[str], sent: list[str]) -> list[str]:
    """Return the edited captions. One that the page has only trimmed keeps its spelling."""

    def as_shown(captions: list[str]) -> list[tuple[str, ...]]:
        return [tuple(each.strip().splitlines()) for each in captions if each.strip()]

    before, shown = as_shown(old), as_shown(sent)
    if shown == before:
        return old
    spelled = dict(reversed([*zip(before, filter(str.strip, old), strict=True)]))
    has_paragraphs = any(lines[1:] for lines in before)  # so the file can hold line breaks

    def joined(lines: tuple[str, ...]) -> str:
        return "\n".join(lines) if has_paragraphs else " ".join(filter(None, lines))

    texts = (spelled.get(lines) or _NOT_TEXT.sub("", joined(lines)).strip() for lines in shown)
    return list(filter(None, texts))


def _gone() -> HTTPException:
    return HTTPException(404, "This photo is not in the folder that is now served.")


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
