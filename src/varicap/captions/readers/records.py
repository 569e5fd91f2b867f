"""What every reader produces, and the checks that hold for every format."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from varicap.captions.names import ImageName, is_photo_name
from varicap.captions.readers.printed import is_missing
from varicap.core.errors import VaricapError, counted, excerpt, warn

MAX_CAPTION_CHARACTERS = 10_000
MAX_CAPTIONS_PER_IMAGE = 2_000
MAX_FILE_BYTES = 1 << 30
MAX_NESTING = 64
MAX_CELLS = 20_000_000  # of a Parquet file or a workbook, whose size on disk says little

SPLITS = ("train", "val", "test")
SPLIT_ALIASES = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1b\x7f]")


@dataclass(slots=True)
class CaptionedImage(ImageName):
    captions: list[str] = field(default_factory=list)
    split: str | None = None
    shard: str | None = None
    fault: str | None = None  # why its captions can't be read


@dataclass
class CaptionFile:
    """The images of a caption file, in the order in which it first names them."""

    path: Path
    images: list[CaptionedImage]
    # Why an image's split can't be trusted, by id. Only training cares, so reading goes on.
    split_faults: dict[str, str]
    split_lists: dict[Path, int]  # the lists that gave splits, and their names without captions
    flagged: set[str] = field(default_factory=set)  # images whose every caption is marked as void
    by_order: bool = False  # the file names no images, so the ids are places from "0"
    used_columns: set[str] = field(default_factory=set)  # of those that the user named
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by the id of the text's image


def tidied(text: str) -> str:
    """Remove line breaks and terminal codes, which only show how a file was saved."""
    return " ".join(_TERMINAL_CODES.sub("", text).split())


def without_caption_number(name: str) -> str:
    """Return a.jpg for Flickr's a.jpg#0, and any other name as it is."""
    photo, _, number = name.rpartition("#")
    return photo if number.isdigit() and is_photo_name(photo) else name


def split_named(name: str) -> str | None:
    """The split that a name such as "Validation", "restval" or "train2014" stands for."""
    return SPLIT_ALIASES.get(re.sub(r"20\d\d$", "", name.strip().lower()))


class Collector:
    """Gathers a file's rows by image. `where` is a row's place in the file, as in "line 3"."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.images: dict[str, CaptionedImage] = {}
        self.split_faults: dict[str, str] = {}
        self.split_lists: dict[Path, int] = {}
        self.flagged: set[str] = set()
        self.by_order = False
        self.used_columns: set[str] = set()  # those of the user's names that the file has
        self.unreadable: dict[str, str] = {}
        self.descriptions: list[str] = []  # the text files whose lines make one caption
        self.part_names: set[str] = set()  # stand in for shards that a job's rows don't name
        self._warned: set[str] = set()
        self.missing: list[tuple[str, str]] = []  # each missing value, and where it is
        self.passed_over: Counter[str] = Counter()  # rows, by what is wrong with them

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(f"{self.path}: {message}")

    def add_unnamed(self, where: str, captions: Iterable[str], split: object = None) -> None:
        if self.images and not self.by_order:
            raise self.error(where, "the image is not named. Give its id or its file name.")
        self.add(where, len(self.images), captions, split=split)
        self.by_order = True

    def error(self, where: str, message: str) -> VaricapError:
        return VaricapError(f"{self.path}, {where}: {message}")

    def _image_id(self, where: str, value: object) -> str | None:
        """The id as text, so that 42, 42.0 and "42" are one image."""
        if value != value:  # NaN
            return None
        if isinstance(value, float) and value.is_integer():
            if abs(value) >= 2**53:
                raise self.rounded(where, value)
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, str | int | None):
            raise self.error(where, f"{excerpt(value)} can't name an image. Use text or a number.")
        key = "" if value is None else str(value).strip()
        return key if key and not is_missing(key) else None

    def rounded(self, where: str, image_id: object) -> VaricapError:
        return self.error(
            where, f"the id has been rounded to {image_id}. Export that column as text."
        )

    def add(
        self,
        where: str,
        image_id: object,
        captions: Iterable[str],
        *,
        file_name: str | None = None,
        split: object = None,
        shard: object = None,
    ) -> CaptionedImage | None:
        """Add a row and return its image. An error from `captions` is that image's fault."""
        try:
            texts, fault = list(captions), None
        except VaricapError as error:
            texts, fault = [], str(error)
        if (key := self._image_id(where, image_id)) is None:
            has_file = file_name and not is_missing(file_name)
            if not (fault or has_file or any(t.strip() and not is_missing(t) for t in texts)):
                self.passed_over["with neither an image nor a caption"] += 1
                return None
            key, fault = where, "the image is not named. Give its id or its file name."
        origin = None if shard in (None, "") else str(shard)
        image = self.images.get(key)
        slot = key if image is None or image.shard == origin else f"{origin}\0{key}"
        if (image := self.images.get(slot)) is None:
            image = self.images[slot] = CaptionedImage(key, shard=origin)
        if file_name and image.file_name not in (None, file_name):
            raise self.error(
                where,
                f"image {excerpt(key)} is both {excerpt(image.file_name)} and "
                f"{excerpt(file_name)}. Give each photo its own id.",
            )
        image.file_name = file_name or image.file_name
        if fault := fault or self._add_captions(where, image, texts):
            image.fault = image.fault or str(self.error(where, fault))
        if split is not None:
            self.assign(image, str(split))
        return image

    def assign(self, image: CaptionedImage, split_name: str) -> None:
        if not split_name.strip():
            return
        split = split_named(split_name)
        if split is None:
            self.split_faults[image.id] = f"its split {excerpt(split_name)} is not train/val/test"
        elif image.split not in (None, split):
            self.split_faults[image.id] = f"it is in two splits, {image.split} and {split}"
        else:
            image.split = split

    def pass_over_title(self, line: int, cells: list[str]) -> None:
        """Account for a line that comes before the header or the first caption."""
        title = " ".join(cells).strip()
        if any(is_photo_name(without_caption_number(cell.strip())) for cell in cells):
            raise self.error(
                f"line {line}",
                f"{excerpt(title)} names a photo, but is not laid out like the lines below. "
                "Correct the line, or remove it.",
            )
        if title.removeprefix("sep=") not in ("", ",", ";", "|"):  # Excel's hint
            warn(f"{self.path}, line {line}: {excerpt(title)} is taken as a title and passed over.")

    def finish(self, *, captions_needed: bool = True, lenient: bool = False) -> CaptionFile:
        images = list(self.images.values())
        self._tell_shards_apart()
        if faults := {image.id: image.fault for image in images if image.fault}:
            if not lenient or len(faults) == len(images):
                raise VaricapError(next(iter(faults.values())))
            self.unreadable |= faults
        if not any(image.captions for image in images) and (captions_needed or not images):
            nothing = f"{self.path} holds no captions. Name a file that does."
            raise VaricapError(next(iter(self.unreadable.values()), nothing))
        for where, value in self.missing[:1]:
            warn(
                f"{self.path}: passed over {counted(len(self.missing), 'missing value')}, such "
                f"as {excerpt(value)} in {where}."
            )
        for why, count in self.passed_over.items():
            warn(f"{self.path}: passed over {counted(count, 'row')} {why}.")
        flagged = {image.id for image in images if image.id in self.flagged and not image.captions}
        return CaptionFile(
            self.path,
            images,
            self.split_faults,
            self.split_lists,
            flagged,
            self.by_order,
            self.used_columns,
            self.unreadable,
        )

    def _tell_shards_apart(self) -> None:
        """Put its shard before each id that several shards have."""
        counts = Counter(image.id for image in self.images.values())
        for image in self.images.values():
            if counts[image.id] > 1 and image.shard:
                fault = self.split_faults.get(image.id)
                image.id = f"{image.shard}/{image.id}"
                image.file_name = image.file_name and f"{image.shard}/{image.file_name}"
                self.split_faults |= {image.id: fault} if fault else {}
            image.shard = None if image.shard in self.part_names else image.shard

    def _add_captions(self, where: str, image: CaptionedImage, captions: list[str]) -> str | None:
        """Add captions to an image, or return the reason why not."""
        if len(image.captions) + len(captions) > MAX_CAPTIONS_PER_IMAGE:
            return (
                f"image {excerpt(image.id)} has more than {MAX_CAPTIONS_PER_IMAGE:,} captions, "
                "which is the limit. Check that the right column names the image."
            )
        if (longest := max(map(len, captions), default=0)) > MAX_CAPTION_CHARACTERS:
            return (
                f"a caption of image {excerpt(image.id)} has {longest:,} characters, and the limit "
                f"is {MAX_CAPTION_CHARACTERS:,}. Shorten it."
            )
        present = [each for each in captions if not is_missing(each)]
        if len(present) < len(captions):
            self.missing += [(where, each) for each in captions if is_missing(each)]
        image.captions += map(tidied, present or [""] * bool(captions))
        return None
