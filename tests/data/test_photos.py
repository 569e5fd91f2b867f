import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from varicap import VaricapError, VaricapWarning
from varicap.photos.decoding import check_photo, load_photo
from varicap.photos.sources import find_sources

ORANGE = (230, 120, 20)


def found_at(folder):
    return [sample.photo for sample in find_sources(folder)]


def colour(photo, point=(4, 4)):
    assert photo.mode == "RGB"
    return pytest.approx(photo.getpixel(point), abs=8)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *((suffix, "RGB") for suffix in ("JPG", "png", "webp", "gif", "bmp", "tiff", "heic")),
        ("jpg", "CMYK"),
        ("tiff", "CMYK"),
        ("png", "P"),
        ("png", "RGBA"),
    ],
)
def test_formats_and_modes_keep_their_colour(tmp_path, suffix, mode):
    path = tmp_path / f"фото 1.{suffix}"
    Image.new("RGB", (64, 32), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE).save(path)
    assert colour(load_photo(path)) == ORANGE
    assert check_photo(path).size == (64, 32)


@pytest.mark.parametrize(
    ("suffix", "level"),
    [
        ("jpg", np.uint8(128)),
        ("png", np.uint16(32896)),
        ("tiff", np.uint16(32896)),
        ("tiff", np.float32(0.5)),
    ],
)
def test_mid_grey_at_any_depth(tmp_path, suffix, level):
    Image.fromarray(np.full((8, 8), level)).save(tmp_path / f"grey.{suffix}")
    assert colour(load_photo(tmp_path / f"grey.{suffix}")) == (128, 128, 128)


@pytest.mark.parametrize(("white", "highlight"), [(1, 7), (1, np.inf), (3, 3), (4095, 4095)])
def test_a_float_picture_is_not_black_for_its_highlights_or_its_range(tmp_path, white, highlight):
    levels = np.tile(np.linspace(0, white, 33, dtype=np.float32), (20, 1))
    levels[0, 0] = highlight
    Image.fromarray(levels).save(tmp_path / "grey.tiff")
    assert load_photo(tmp_path / "grey.tiff").getpixel((16, 9))[0] == pytest.approx(128, abs=1)


@pytest.mark.parametrize(
    ("mode", "options"), [("RGBA", {}), ("LA", {}), ("P", {"transparency": 0})]
)
def test_transparency_shows_white(tmp_path, mode, options):
    Image.new(mode, (8, 8)).save(tmp_path / "clear.png", **options)
    assert colour(load_photo(tmp_path / "clear.png")) == (255, 255, 255)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "heic"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    photo, exif = Image.new("RGB", (64, 32)), Image.Exif()
    photo.paste(ORANGE, (0, 0, 32, 32))
    exif[0x0112] = 6  # the left edge is the top
    photo.save(tmp_path / f"turned.{suffix}", exif=exif.tobytes())
    upright = load_photo(tmp_path / f"turned.{suffix}")
    assert upright.size == check_photo(tmp_path / f"turned.{suffix}").size == (32, 64)
    assert colour(upright, (28, 4)) == ORANGE
    assert colour(upright, (4, 60)) == (0, 0, 0)


@pytest.mark.parametrize("read", [load_photo, check_photo])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "gif", "bmp", "tiff", "heic"])
def test_a_cut_off_photo_is_refused(tmp_path, read, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype="u1")).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(VaricapError, match=rf"cut\.{suffix}.*damaged"):
        read(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(VaricapError, match="120,000,000 pixels"):
        load_photo(path)


def test_only_the_listed_formats_are_opened(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", format="PPM")
    with pytest.raises(VaricapError, match="not a JPEG"):
        load_photo(tmp_path / "a.jpg")


def test_a_folder_stands_for_its_photos(tmp_path):
    (tmp_path / "a" / "empty").mkdir(parents=True)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "0-latest").symlink_to("a")
    for name in ("b.JPG", "a/z.heic", "a/._z.heic", "notes.txt"):
        (tmp_path / name).touch()
    assert found_at(tmp_path) == [str(tmp_path / "a/z.heic"), str(tmp_path / "b.JPG")]
    with pytest.raises(VaricapError, match=r"No photo or shard is in .*empty"):
        found_at(tmp_path / "a" / "empty")


def test_a_mistyped_exif_tag_does_not_stop_the_rotation(tmp_path):
    # Orientation 6, and an XResolution that is text where it should be a fraction.
    tags = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert load_photo(tmp_path / "a.jpg").size == check_photo(tmp_path / "a.jpg").size == (4, 8)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_bad_metadata_does_not_count_as_damage(tmp_path, suffix):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("nodes", "{}" * 1_000_000, zip=True)
    odd = {"exif": b"Exif\0\0no tags", "icc_profile": b"no profile", "pnginfo": notes}
    Image.new("RGB", (16, 8), ORANGE).save(path := tmp_path / f"a.{suffix}", **odd)
    assert colour(load_photo(path)) == ORANGE and check_photo(path).size == (16, 8)


@pytest.mark.parametrize("tail", [b"", b"\0\0depth\xff\x02" * 99])
def test_a_jpeg_needs_its_pixels_and_no_end_marker(tmp_path, tail):
    Image.new("RGB", (64, 256), ORANGE).save(path := tmp_path / "a.jpg")
    whole = path.read_bytes()
    path.write_bytes(whole[:-2] + bytes(16) + tail)
    assert colour(load_photo(path), (63, 255)) == ORANGE and check_photo(path).size == (64, 256)
    path.write_bytes(whole[:-200] + tail)
    with pytest.raises(VaricapError, match="damaged"):
        load_photo(path)


def test_a_white_shape_is_not_put_on_white():
    logo = Image.new("RGBA", (16, 16))
    logo.paste("white", (0, 0, 8, 8))
    assert load_photo(logo).getextrema() == ((0, 255),) * 3


def test_a_colour_profile_is_applied(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    Image.new("RGB", (8, 8), ORANGE).save(tmp_path / "a.png", icc_profile=swapped)  # named sRGB
    assert colour(load_photo(tmp_path / "a.png")) == ORANGE[::-1]


def test_a_jpeg_past_the_limit_is_read_at_half_its_width(tmp_path, monkeypatch):
    monkeypatch.setattr("varicap.photos.decoding.MAX_PIXELS", 1500)
    Image.new("RGB", (64, 32), ORANGE).save(tmp_path / "a.jpg")
    assert load_photo(tmp_path / "a.jpg").size == (32, 16)
    assert check_photo(tmp_path / "a.jpg").size == (64, 32)  # which boxes are measured against


def test_avif_is_read_and_other_formats_are_counted(tmp_path):
    Image.new("RGB", (8, 4), "red").save(tmp_path / "a.avif")
    for name in ("a.NEF", "b.NEF", "c.jxl"):
        (tmp_path / name).touch()
    with pytest.warns(VaricapWarning, match="passed over 2 files, such as b.NEF, for their format"):
        (found,) = found_at(tmp_path)
    assert load_photo(found).getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=8)


@pytest.mark.filterwarnings("error")
def test_a_large_photo_within_the_limit_gets_no_warning(tmp_path):
    Image.new("1", (10_000, 10_000)).save(tmp_path / "a.png")
    assert check_photo(tmp_path / "a.png").size == (10_000, 10_000)
