"""Finding photos, and opening each as upright RGB."""

import hashlib
import io
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pillow_heif
from numpy.typing import ArrayLike, NDArray
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from varicap.captions.readers.folders import Patterns, files_under
from varicap.captions.readers.photo_files import photos_to_caption
from varicap.core.errors import ItemError, VaricapError
from varicap.core.files import StrPath
from varicap.core.stand_ins import LONGEST_START, stand_in
from varicap.photos.pictures import JPEG_FORMATS, as_shown, decode, is_sideways, upright
from varicap.photos.spool import SetAside

Photo = StrPath | Image.Image | IO[bytes] | ArrayLike | SetAside

MAX_PIXELS = 120_000_000

# Pillow opens many more, some by starting another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_FORMAT_NAMES = "JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC"

if "HEIF" not in Image.OPEN:  # a program may have chosen its own decoder
    pillow_heif.register_heif_opener()


class _RaisedLimits:
    """Raises Pillow's limits, which are global, only while some thread here reads a photo."""

    def __init__(self) -> None:
        self._lock, self._readers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._readers += 1
            if self._readers == 1:
                pixels, text = self._own = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
                # Pillow would warn of an attack at a phone's 200 megapixels.
                Image.MAX_IMAGE_PIXELS = pixels and max(pixels, 2 * MAX_PIXELS)
                # Image generators keep their whole workflow in a PNG's text.
                PngImagePlugin.MAX_TEXT_CHUNK = max(text, PngImagePlugin.MAX_TEXT_MEMORY)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if not self._readers:
                Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = self._own


_raised_limits = _RaisedLimits()


def photos_under(folder: Path, exclude: Patterns = ()) -> list[str]:
    """The paths within the folder of those to caption. Warnings count the other files."""
    return photos_to_caption(folder, files_under(folder, exclude))


def load_photo(photo: Photo, name: object = None) -> Image.Image:
    """The photo as a viewer shows it: upright, in its own colours, and its first frame."""
    with _opened(photo, photo if name is None else name) as opened:
        if opened.width * opened.height > MAX_PIXELS:
            opened.draft(None, (opened.width // 2, opened.height // 2))
        return as_shown(opened)


def thumbnail(source: Photo, side: int, name: object = None) -> bytes:
    with _opened(source, source if name is None else name) as opened:
        opened.draft(None, (side, side))
        photo = as_shown(opened)
    photo.thumbnail((side, side))
    photo.info = {}  # its comments, since the JPEG may be passed on
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=82)
    return jpeg.getvalue()


_MINIATURE = 12, 12


class Checked(NamedTuple):
    size: tuple[int, int]  # the upright width and height
    picture: bytes  # a digest that metadata and a lossless format leave alone
    miniature: bytes  # in RGB, which resizing and compression hardly change


def check_photo(path: StrPath) -> Checked:
    """Decode a photo as cheaply as still finds damage."""
    with _opened(path, path) as photo:
        size, box = photo.size, None
        if is_plain := photo.format in (*JPEG_FORMATS, "PNG", "WEBP"):
            _, box = photo.draft(None, (1, 1)) or (None, None)
            decode(photo)
            size = (size[1], size[0]) if is_sideways(photo) else size
        else:  # these turn as they load
            photo = as_shown(photo)
            size = photo.size
        pixels = photo.convert("RGBA") if photo.mode == "P" else photo
        digest = hashlib.sha256(repr(size).encode() + pixels.tobytes()).digest()[:16]
        small = pixels.convert("RGB").resize(_MINIATURE, Image.Resampling.BICUBIC, box, 3)
        return Checked(size, digest, (upright(small, photo) if is_plain else small).tobytes())


@contextmanager
def _opened(source: Photo, name: object) -> Iterator[Image.Image]:
    too_large = f"it is past the limit of {MAX_PIXELS:,} pixels, or twice that for JPEG. Shrink it"
    try:
        with _raised_limits, _open(source) as photo:
            # A JPEG can be shrunk as it is decoded.
            if photo.width * photo.height <= MAX_PIXELS * (
                2 if photo.format in JPEG_FORMATS else 1
            ):
                yield photo
                return
        cause = too_large
    except VaricapError as error:
        cause = str(error)
    except Image.DecompressionBombError:
        cause = too_large
    except UnidentifiedImageError:
        usual = f"empty, damaged or not a {_FORMAT_NAMES} file. Replace it"
        cause = f"it is {stand_in(_start_of(source)) or usual}"
    except Exception as error:  # Pillow's decoders raise a dozen kinds on damaged bytes
        if isinstance(error, OSError) and error.errno:
            cause = f"{error.strerror}. Check the path"
        else:
            cause = f"it is damaged ({str(error).strip()}). Replace it"
    raise ItemError(f"Cannot read the photo {name}: {cause}.")


def _start_of(source: Photo) -> bytes:
    if isinstance(source, str | os.PathLike):
        with suppress(OSError), Path(source).open("rb") as file:
            return file.read(LONGEST_START)
    return source[:LONGEST_START] if isinstance(source, bytes) else b""


def _open(source: Photo) -> AbstractContextManager[Image.Image]:
    if isinstance(source, Image.Image):
        return nullcontext(source)  # the caller's, so it stays open
    if isinstance(source, bytes):
        source = io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        raise VaricapError('it was opened as text. Open it with "rb"')
    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        return Image.open(source, formats=_FORMATS)  # type: ignore[arg-type]
    return _from_array(np.asarray(source))


def _from_array(pixels: NDArray[np.generic]) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # channels first, as in PyTorch
        pixels = np.moveaxis(pixels, 0, 2)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not shaped or not pixels.size or pixels.dtype.kind not in "fiub":
        raise VaricapError(
            "it is not a path, a PIL image, a binary file or an array of [height, width, channels]"
        )
    levels = pixels.astype(np.float32)
    if pixels.dtype == np.uint16:
        levels /= 257
    elif pixels.dtype.kind in "fb" and levels.max() <= 1:
        levels *= 255
    if not 0 <= levels.min() <= levels.max() <= 255:
        raise VaricapError("its values are not from 0 to 1, or from 0 to 255. Undo their scaling")
    channels = levels.round().astype(np.uint8)
    return Image.fromarray(channels[..., 0] if channels.shape[2:] == (1,) else channels)
