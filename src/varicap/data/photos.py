"""Finding photos, and opening each as upright RGB."""

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from varicap.errors import ItemError, VaricapError, counted, warn
from varicap.files import StrPath
from varicap.text.names import PHOTO_SUFFIXES, is_photo_name
from varicap.text.readers.folders import files_under

Photo = StrPath | Image.Image | IO[bytes] | ArrayLike

MAX_PIXELS = 120_000_000

# Pillow opens many more, some by starting another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_FORMAT_NAMES = "JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC"
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_UNREADABLE_SUFFIXES = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"),
    *(".jxl", ".jp2", ".j2k", ".psd", ".svg", ".tga", ".exr", ".ppm", ".pgm", ".dcm"),
)

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS:  # Pillow would warn about photos that are within our limit
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def photos_under(folder: Path) -> list[str]:
    """Their paths within the folder. A warning counts those of formats that can't be read."""
    names = files_under(folder, (*PHOTO_SUFFIXES, *_UNREADABLE_SUFFIXES))
    photos = list(filter(is_photo_name, names))
    stems = {name.rpartition(".")[0] for name in photos}  # a camera's raw file beside its JPEG
    if others := [name for name in names if name.rpartition(".")[0] not in stems]:
        warn(
            f"{folder}: passed over {counted(len(others), 'photo')} in other formats, such as "
            f"{others[0]}. Convert them to {_FORMAT_NAMES}."
        )
    return photos


def photos_at(path: StrPath) -> list[str]:
    """A folder's photos at any depth, sorted. Any other path stands for itself."""
    path = Path(path)
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        return [str(path)]
    if not (names := photos_under(path)):
        raise VaricapError(f"{path} holds no {_FORMAT_NAMES} photos. Name another folder.")
    return [str(path / name) for name in names]


def load_photo(photo: Photo, name: object = None) -> Image.Image:
    """The photo as a viewer shows it: upright, on white where transparent, its first frame."""
    with _opened(photo, photo if name is None else name) as opened:
        return _to_rgb(_upright(opened))


def thumbnail(source: Photo, side: int, name: object = None) -> bytes:
    with _opened(source, source if name is None else name) as opened:
        opened.draft(None, (side, side))
        photo = _to_rgb(_upright(opened))
    return _shrink_to_jpeg(photo, side, quality=82)


def jpeg_for_a_server(photo: Image.Image) -> bytes:
    return _shrink_to_jpeg(photo, 768, quality=90)


def _shrink_to_jpeg(photo: Image.Image, side: int, *, quality: int) -> bytes:
    """Shrinks `photo` in place, and drops its comments, since the JPEG may be passed on."""
    jpeg = io.BytesIO()
    photo.thumbnail((side, side))
    photo.info = {}
    photo.save(jpeg, "JPEG", quality=quality)
    return jpeg.getvalue()


def check_photo(path: StrPath) -> tuple[int, int]:
    """Decode a photo as cheaply as still finds damage, and return its upright width and height."""
    with _opened(path, path) as photo:
        width, height = photo.size
        sideways = photo.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
        if photo.format not in ("JPEG", "MPO", "PNG", "WEBP"):  # the others turn as they load
            return _to_rgb(_upright(photo)).size
        photo.draft(None, (1, 1))
        photo.load()
        return (height, width) if sideways else (width, height)


@contextmanager
def _opened(source: Photo, name: object) -> Iterator[Image.Image]:
    too_large = f"it has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it"
    try:
        with _open(source) as photo:
            if photo.width * photo.height <= MAX_PIXELS:
                yield photo
                return
        cause = too_large
    except VaricapError as error:
        cause = str(error)
    except Image.DecompressionBombError:
        cause = too_large
    except UnidentifiedImageError:
        cause = f"it is empty, damaged or not a {_FORMAT_NAMES} file. Replace it"
    except Exception as error:  # Pillow's decoders raise a dozen kinds on damaged bytes
        if isinstance(error, OSError) and error.errno:
            cause = f"{error.strerror}. Check the path"
        else:
            cause = f"it is damaged ({str(error).strip()}). Replace it"
    raise ItemError(f"Cannot read the photo {name}: {cause}.")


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


def _upright(photo: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also rewrites the EXIF block, and fails on any mistyped tag."""
    photo.load()  # a TIFF turns as it loads
    turn = _TURNS.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    return photo if turn is None else photo.transpose(turn)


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
