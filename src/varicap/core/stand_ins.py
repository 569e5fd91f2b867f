"""What people get in place of the file that they meant, known by its first bytes."""

LONGEST_START = 64
LFS_POINTER, ZSTANDARD = b"version https://git-lfs", b"\x28\xb5\x2f\xfd"
_KINDS = {
    LFS_POINTER: "a Git LFS pointer, and not the file itself. Run `git lfs pull`",
    ZSTANDARD: "compressed with Zstandard. Unpack it with `unzstd`",
    b"PK\x03\x04": "a zip archive. Unpack it",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"Rar!\x1a": "a RAR archive. Unpack it",
}
_PAGES = (b"<!doctype html", b"<html", b'{"error')


def stand_in(start: bytes) -> str | None:
    """Say what a file that should be a photo or a shard is instead, and what to do."""
    if start.lstrip().lower().startswith(_PAGES):
        return "a page of text, as a failed download leaves. Check its address and your login"
    return next((kind for mark, kind in _KINDS.items() if start.startswith(mark)), None)
