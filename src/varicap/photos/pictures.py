"""From an opened photo to the RGB picture that a viewer shows."""

import io
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

JPEG_FORMATS = ("JPEG", "MPO")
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
_TRIAL_COLOURS = [(55, 55, 55), (200, 60, 30), (40, 180, 70), (30, 70, 210)]
_NEARLY_WHITE = 245
_DIMMEST = 4  # a picture that fills less of a range than one in so many is of another
_UNDECODED = ((0, 0), (128, 128))  # what Pillow and libjpeg leave where a JPEG's data runs out


def as_shown(photo: Image.Image) -> Image.Image:
    decode(photo)  # a TIFF turns as it loads
    return upright(_on_a_ground(_in_srgb(_in_eight_bits(photo))).convert("RGB"), photo)


def upright(picture: Image.Image, photo: Image.Image) -> Image.Image:
    """Turn a picture that was made from a photo, as the photo's EXIF says."""
    turn = _TURNS.get(_orientation(photo))
    return picture if turn is None else picture.transpose(turn)


def is_sideways(photo: Image.Image) -> bool:
    return _orientation(photo) in _SIDEWAYS


def decode(photo: Image.Image) -> None:
    """Load the pixels, even of a panorama that lacks the JPEG's end marker, as some phones' do."""
    try:
        photo.load()
    except OSError as error:
        if photo.format not in JPEG_FORMATS or error.errno:
            raise
        photo.tile = []  # type: ignore[attr-defined]  # or each use would decode it again
        corner = photo.crop((max(photo.width - 16, 0), photo.height - 1, *photo.size))
        if all(band.getextrema() in _UNDECODED for band in corner.split()):
            raise


def _orientation(photo: Image.Image) -> int:
    """Return the photo's EXIF orientation.

    Pillow's `exif_transpose` also rewrites the EXIF block, and fails on any mistyped tag.
    """
    with suppress(Exception):  # viewers show a photo whatever its metadata is like
        return int(photo.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _in_eight_bits(photo: Image.Image) -> Image.Image:
    """Scale deep greys to eight bits, where Pillow would clip them to white."""
    if not photo.mode.startswith(("I", "F")):
        return photo
    levels = np.nan_to_num(np.asarray(photo, np.float32))
    white = 65535.0
    if photo.mode in ("I", "F"):  # which don't say their range. A few highlights may exceed it
        bright = float(np.percentile(levels, 99)) or float(levels.max())
        white = next((top for top in (1, 255, 65535) if bright <= top), bright)
        white = bright if white > 1 and _DIMMEST * bright < white else white
    return Image.fromarray((levels.clip(0, white) * (255 / white)).round().astype(np.uint8))


def _in_srgb(photo: Image.Image) -> Image.Image:
    if (stored := photo.info.get("icc_profile")) and photo.mode in ("RGB", "RGBA", "CMYK"):
        with suppress(OSError, ImageCms.PyCMSError):  # viewers pass over a bad profile too
            if photo.mode == "CMYK" or not _is_srgb(stored):
                profile = ImageCms.ImageCmsProfile(io.BytesIO(stored))
                mode, srgb = photo.mode.replace("CMYK", "RGB"), ImageCms.createProfile("sRGB")
                return ImageCms.profileToProfile(photo, profile, srgb, outputMode=mode) or photo
    return photo


@lru_cache(16)
def _is_srgb(profile: bytes) -> bool:
    """Try some colours, since linear profiles have sRGB in their names too."""
    trial = Image.fromarray(colours := np.array([_TRIAL_COLOURS], np.uint8))
    own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    shown = ImageCms.profileToProfile(trial, own, ImageCms.createProfile("sRGB"))
    return bool(abs(np.asarray(shown, int) - colours).max() <= 1)


def _on_a_ground(photo: Image.Image) -> Image.Image:
    """Flatten transparency onto white, unless that would hide most of what there is to see."""
    if not photo.has_transparency_data:
        return photo
    photo = photo.convert("RGBA")
    greys = photo.convert("L").histogram(photo.getchannel("A"))
    ground = "black" if 2 * sum(greys[_NEARLY_WHITE:]) > sum(greys) > 0 else "white"
    return Image.alpha_composite(Image.new("RGBA", photo.size, ground), photo)
