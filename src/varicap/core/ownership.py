"""What varicap may replace: a folder that it made, and a file that the user named for it.

A folder is ours if it has our marker, or a manifest that only varicap writes. Even there, only
files with our own names are ever removed.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from varicap.core.errors import VaricapError
from varicap.core.files import PARTIAL_FILES, writing_to
from varicap.core.migrate import is_unmarked

_LOCK = ".lock"
TASK_LOCKS = ".locks"
_SECONDS_FOR_AN_EDIT = 60


@dataclass(frozen=True)
class FolderKind:
    noun: str

    @property
    def marker(self) -> str:
        return f".varicap-{self.noun}"


def is_ours(folder: Path, kind: FolderKind) -> bool:
    return (folder / kind.marker).exists() or is_unmarked(folder, kind.noun)


def check_folder(folder: Path, kind: FolderKind) -> None:
    """Refuse a folder that is neither new, empty nor ours."""
    if folder.exists() and not folder.is_dir():
        raise VaricapError(f"{folder} is a file.", "choose another {out}")
    if not folder.exists() or is_ours(folder, kind):
        return
    paths = folder.rglob("*") if (folder / TASK_LOCKS).is_dir() else folder.iterdir()
    locks = {folder / _LOCK, folder / TASK_LOCKS, folder / TASK_LOCKS / kind.noun}
    if other := next((path for path in paths if path not in locks), None):
        if is_ours(folder, kind):  # another process has just marked it
            return
        raise VaricapError(
            f"{folder} is not a {kind.noun} of varicap's, and holds files such as {other.name}.",
            "choose a new or empty folder for {out}",
        )


def mark(folder: Path, kind: FolderKind) -> None:
    """Mark a folder as ours. Do so before the first file, since a job may be killed."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / kind.marker).touch()


def remove(folder: Path, *patterns: str) -> None:
    """Remove our files, and the folders that they leave empty. No link leads this elsewhere."""
    for pattern in patterns:
        for path in list(folder.glob(pattern)):
            inner = path.parents[: len(Path(pattern).parts) - 1]
            if not path.is_dir() and not any(each.is_symlink() for each in inner):
                path.unlink()
                with suppress(OSError):
                    for each in inner:
                        each.rmdir()


@contextmanager
def locked(folder: Path, kind: FolderKind | None = None) -> Iterator[None]:
    """Create `folder` and be its only writer. If a `kind` is given, it must be free for that."""
    if kind:
        check_folder(folder, kind)  # before the lock adds a file to it
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with _holding(folder / _LOCK, folder):
        if kind:
            check_folder(folder, kind)
        remove(folder, PARTIAL_FILES)
        yield


def check_output_file(path: Path, *, overwrite: bool) -> None:
    """Refuse, before the work starts, a file that exists or could not be written."""
    if path.is_dir():
        raise VaricapError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not overwrite:
        raise VaricapError(f"{path} already exists.", "name another", "pass {overwrite:True}")
    if not path.parent.is_dir():
        raise VaricapError(f"Cannot write {path}: the folder {path.parent} does not exist.")


@contextmanager
def reserved(path: Path, *, overwrite: bool) -> Iterator[None]:
    """Be the only job that works towards the file `path`."""
    check_output_file(path, overwrite=overwrite)
    with _holding(path.with_name(f".varicap-{path.name[-50:]}.lock"), path, passing=True):
        check_output_file(path, overwrite=overwrite)
        yield


def editing(folder: Path) -> AbstractContextManager[None]:
    """Be the only one to change the captions in `folder`, for a moment. Others wait their turn."""
    return _holding(folder / ".varicap-edit.lock", folder, _SECONDS_FOR_AN_EDIT, passing=True)


@contextmanager
def _holding(path: Path, output: Path, wait: float = 0, *, passing: bool = False) -> Iterator[None]:
    """Hold a lock, which the system frees if the process dies. A `passing` one leaves no file."""
    from filelock import FileLock, Timeout  # imports asyncio, which readers need not wait for

    lock = FileLock(path)
    with writing_to(output):
        try:
            lock.acquire(wait, poll_interval=0.01)
        except Timeout:
            cause = f"Another process is writing {output}."
            raise VaricapError(cause, "wait for it", "choose another {out}") from None
    try:
        yield
    finally:
        if passing:
            with suppress(OSError):  # Windows keeps an open file, and filelock removes it there
                path.unlink()
        lock.release()
