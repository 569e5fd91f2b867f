"""A file's text, within the limits on its size."""

import json
from pathlib import Path

from varicap.captions.readers.records import MAX_CAPTION_CHARACTERS, MAX_FILE_BYTES, MAX_NESTING
from varicap.core.errors import VaricapError
from varicap.core.stand_ins import LFS_POINTER, ZSTANDARD, stand_in

_BLOCK = 1 << 20
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an old or protected Excel workbook. Save it as CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    ZSTANDARD: "compressed. Unpack it first",
    LFS_POINTER: str(stand_in(LFS_POINTER)),
    b"PAR1": "a Parquet file. Export it as CSV or JSON Lines",
    b"\x80\x04\x95": "a pickle, which is never loaded. Export it as JSON",
    b"ARROW1": "an Arrow file. Export it as Parquet or JSON Lines",
    b"\xff\xd8\xff": "a photo. Name the caption file",
    b"\x89PNG": "a photo. Name the caption file",
}


def read_text(path: Path) -> str:
    """The text of `path`, with no byte-order mark and with "\\n" ending each line."""
    try:
        data = _read_within_limits(path)
    except OSError as error:
        raise VaricapError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    for signature, cause in _NOT_TEXT.items():
        if data.startswith(signature):
            raise VaricapError(f"{path} is {cause}.")
    if data[257:262] == b"ustar" and 0 in data[:512]:
        raise VaricapError(f"{path} is a tar archive. Unpack it, and name its folder.")
    text = _decode(path, data)
    if "\x00" in text:
        raise VaricapError(f"{path} is not text: it holds NUL bytes. Save it again as UTF-8.")
    # Marks turn up inside a file that was joined from several. Ctrl-Z ends a DOS file.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _read_within_limits(path: Path) -> bytearray:
    """Read block by block, so that a file that is far past a limit is refused at its start."""
    data = bytearray()
    size = path.stat().st_size  # 0 for a pipe
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            if max(size, len(data)) > MAX_FILE_BYTES:
                raise VaricapError(f"{path} is over 1 GiB, the limit for a caption file. Split it.")
            if len(block) == _BLOCK and not any(mark in block for mark in b'\n\r"'):
                line = data.count(b"\n") + 1
                raise VaricapError(
                    f"{path}, line {line}: a million characters follow with no line break or "
                    f"quote. The limits are {MAX_CAPTION_CHARACTERS:,} characters in a caption "
                    f"and {MAX_NESTING} levels of nesting in JSON. Check that it is a caption file."
                )
            data += block
    return data


def _decode(path: Path, data: bytearray) -> str:
    """Decode Unicode alone, since a guessed code page silently gives wrong letters."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise VaricapError(
            f"{path}, line {line}: the text is damaged, or in an encoding other than UTF-8 and "
            'UTF-16, such as Windows-1252. Save it as UTF-8, which Excel calls "CSV UTF-8".'
        ) from None
