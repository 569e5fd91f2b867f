"""Finding photos, and opening each as upright RGB."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.text.readers.folders import files_under
from varicap.text.readers.records import PHOTO_SUFFIXES

MAX_PIXELS = 120_000_000

# Pillow opens many more, some by starting another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF")
_FORMAT_NAMES = "JPEG, PNG, WebP, GIF, BMP, TIFF or HEIC"
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height

pillow_heif.register_heif_opener()


def find_photos(paths: Iterable[StrPath]) -> list[Path]:
    """Each file as given, and each folder's photos at any depth, sorted. None comes twice."""
    photos: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise VaricapError(f"There is no photo or folder {path}. Check the path.")
        found = [path]
        if path.is_dir():
            found = [path / name for name in files_under(path, PHOTO_SUFFIXES)]
        if not found:
            raise VaricapError(f"{path} holds no {_FORMAT_NAMES} photos. Name another folder.")
        photos += found
    return list(dict.fromkeys(photos))


def load_photo(path: StrPath) -> Image.Image:
    """The photo as a viewer shows it: upright, on white where transparent, its first frame."""
    with _opened(path) as photo:
        return _to_rgb(ImageOps.exif_transpose(photo))


def check_photo(path: StrPath) -> tuple[int, int]:
    """Decode a photo as cheaply as still finds damage, and return its upright width and height."""
    with _opened(path) as photo:
        width, height = photo.size
        sideways = photo.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
        if photo.format not in ("JPEG", "MPO", "PNG", "WEBP"):  # the others turn as they load
            return _to_rgb(ImageOps.exif_transpose(photo)).size
        photo.draft(None, (1, 1))
        photo.load()
        return (height, width) if sideways else (width, height)


@contextmanager
def _opened(path: StrPath) -> Iterator[Image.Image]:
    too_large = f"it has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it"
    try:
        with Image.open(path, formats=_FORMATS) as photo:
            if photo.width * photo.height <= MAX_PIXELS:
                yield photo
                return
        cause = too_large
    except Image.DecompressionBombError:
        cause = too_large
    except UnidentifiedImageError:
        cause = f"it is empty, damaged or not a {_FORMAT_NAMES} file. Replace it"
    except Exception as error:  # Pillow's decoders raise a dozen kinds on damaged bytes
        if isinstance(error, OSError) and error.errno:
            cause = f"{error.strerror}. Check the path"
        else:
            cause = f"it is damaged ({str(error).strip()}). Replace it"
    raise VaricapError(f"Cannot read the photo {os.fspath(path)}: {cause}.")


def _to_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith(("I", "F")):
        # Pillow would clip deep greys to white instead of scaling them.
        levels = np.nan_to_num(np.asarray(photo, np.float32))
        ranges = (1, 255, 65535) if photo.mode in ("I", "F") else (65535,)
        white = next((top for top in ranges if levels.max() <= top), levels.max())
        photo = Image.fromarray((levels.clip(0) * (255 / white)).round().astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")
