"""Everything that `prepare` can find wrong before it writes or encodes anything."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import regex

from varicap.captions.names import match_listing
from varicap.captions.readers import CaptionedImage, CaptionFile
from varicap.captions.readers.folders import Patterns, files_under, is_excluded
from varicap.captions.readers.path_splits import assign_path_splits
from varicap.captions.readers.photo_files import photos_among
from varicap.captions.readers.records import SPLITS
from varicap.core.errors import VaricapError, counted, excerpt, list_ids, warn
from varicap.core.files import digest_of_file
from varicap.core.progress import progress, say
from varicap.core.threads import read_ahead
from varicap.datasets.encoders.encoder import EncoderSpec
from varicap.datasets.prepare.copies import join_copies
from varicap.datasets.prepare.entries import Entry, Problems
from varicap.datasets.prepare.feature_files import FeatureFiles
from varicap.datasets.prepare.regions import read_regions
from varicap.photos.decoding import Checked, check_photo
from varicap.text.language import are_long, looks_english, spread_sample
from varicap.text.tokenizer import tokenize, without_markers

Result = TypeVar("Result")

_LEAVES_FOLDER = regex.compile(r"(^|[/\\])\.\.([/\\]|$)")
_COCO_FOLDER = regex.compile(r"20\d\d[/\\]")


def taking_part(source: CaptionFile, exclude: Patterns, problems: Problems) -> list[CaptionedImage]:
    """The images to prepare, with their splits if the file or their paths give any."""
    images = [image for image in source.images if image.id not in source.flagged]
    if source.flagged:
        say(f"Left out {counted(len(source.flagged), 'image')} with only flagged captions.")
    if exclude:
        listed = len(images)
        images = [each for each in images if not is_excluded(each.file_name or each.id, exclude)]
        say(f"Excluded {listed - len(images):,} of {counted(listed, 'image')}.")
    # COCO's train2014/ and val2014/ are its editions, which published splits cut across.
    unsplit = not any(each.split or _COCO_FOLDER.search(each.file_name or "") for each in images)
    if unsplit and not source.split_faults and assign_path_splits(images, own_folder=False):
        say("Took the splits from the folders in the photos' names.")
    for path, uncaptioned in source.split_lists.items():
        note = f" There are no captions for {uncaptioned:,} of its photos." if uncaptioned else ""
        say(f"Took a split from {path}.{note}")
    is_listing = not (source.path.is_dir() or any(each.captions for each in images))
    if any(each.split for each in images) and not is_listing:
        unlisted = [e.id for e in images if not (e.split or e.id in source.split_faults)]
        if source.split_lists and unlisted:
            some = counted(len(unlisted), "image")
            say(f"Left out {some} that no list has: {list_ids(unlisted)}.")
            return [each for each in images if each.split or each.id in source.split_faults]
        for name in unlisted:
            problems.skip(name, "no split", "Other images have a split. Give it one too.")
    return [image for image in images if image.id not in problems.skipped]


def check_captions(
    source: CaptionFile,
    images: Sequence[CaptionedImage],
    tokenizer: str,
    problems: Problems,
    unreadable_kind: str,
) -> list[Entry]:
    if not (source.path.is_dir() or source.unreadable or any(each.captions for each in images)):
        say(f"{source.path} has no captions, so its images make a test split to caption.")
        return [Entry(image.id, image.file_name, "test") for image in images]
    entries = []
    with progress("Tokenising", len(images)) as advance:
        for image in images:
            if fault := source.split_faults.get(image.id):
                problems.skip(image.id, "unclear split", f"{fault}. Give it one split.")
            entry = Entry(image.id, image.file_name, image.split, captions=[], words=[])
            for number, caption in enumerate(image.captions, 1):
                if words := tokenize(caption, tokenizer):
                    entry.captions.append(
                        caption if tokenizer == "none" else without_markers(caption)
                    )
                    entry.words.append(" ".join(words))
                else:
                    cause = f"Caption {number}, {excerpt(caption)}, has no words."
                    problems.note(image.id, "empty caption", cause)
            if fault := source.unreadable.get(image.id):
                problems.skip(image.id, unreadable_kind, fault)
            entries.append(entry)
            advance()
    return entries


def check_uncaptioned(
    entries: Sequence[Entry], problems: Problems, *, has_photos: bool, slips: int
) -> None:
    """Skip the images without captions, unless pseudo-references can take their place.

    As few as `slips` of them are more likely a mistake.
    """
    bare = [each for each in entries if not (each.captions or each.id in problems.skipped)]
    if all(each.split == "test" and not each.captions for each in entries):
        return
    texts = [text for each in entries for text in each.captions]
    if not has_photos or len(bare) <= slips:
        cause = "Give it a caption, or remove it."
    elif are_long([text.split() for text in spread_sample(texts)]) or not looks_english(texts):
        cause = "Give it one: varicap would write short English ones, unlike the others."
    else:
        kept = {each.id for each in bare}
        problems.found = [each for each in problems.found if each["image"] not in kept]
        say(f"The first `varicap train` writes captions for {counted(len(bare), 'photo')}.")
        return
    for entry in bare:
        problems.skip(entry.id, "no captions", cause)


def check_photos(entries: Sequence[Entry], folder: Path, problems: Problems) -> None:
    names = photos_among(folder, files_under(folder))
    for entry, name in _matched(entries, names, "photo", folder, problems):
        entry.photo = name
    found = [entry for entry in entries if entry.photo]

    def measure(entry: Entry) -> Checked:
        checked = check_photo(path := folder / str(entry.photo))
        entry.digest = digest_of_file(path)
        return checked

    for entry, checked in _each(found, measure, "photo", problems):
        entry.size, entry.picture, entry.miniature = checked
    join_copies(found, folder)


def check_copies(entries: Sequence[Entry], problems: Problems) -> None:
    """Keep held-out photos out of training. The test split stays whole, as others report on it."""
    holders: dict[object, Entry] = {}
    usable = (each for each in entries if each.split and each.id not in problems.skipped)
    for entry in sorted(usable, key=lambda each: -SPLITS.index(str(each.split))):
        if (holder := holders.setdefault(entry.content, entry)).split != entry.split:
            cause = f"It is the same photo as {holder.id} of the {holder.split} split. Remove one."
            problems.skip(entry.id, "copy in another split", cause)


def check_features(
    entries: Sequence[Entry],
    features: FeatureFiles,
    boxes: FeatureFiles | None,
    encoder: EncoderSpec | None,
    problems: Problems,
) -> None:
    for entry, key in _matched(entries, features.keys, "features", features.path, problems):
        entry.feature_key = key
    if boxes is not None:
        for entry, key in _matched(entries, boxes.keys, "boxes", boxes.path, problems):
            entry.box_key = key

    unscaled: list[Entry] = []

    def measure(entry: Entry) -> tuple[int, bool]:
        rows, corners = read_regions(entry, features, boxes, unscaled.append)
        entry.digest = entry.digest or hashlib.sha256(rows.tobytes()).hexdigest()[:16]
        if encoder is not None and len(rows) != encoder.regions:
            raise VaricapError(
                f"It has {len(rows)} regions, but {encoder} gives {encoder.regions}.",
                "correct {grid} or {encoder}",
            )
        return rows.shape[1], corners is not None

    found = [entry for entry in entries if entry.feature_key and (boxes is None or entry.box_key)]
    shapes = list(_each(found, measure, "features", problems))
    if unscaled:
        warn(
            f"The boxes in {features.path} are in pixels, and the photos' sizes are unknown, so "
            "the features are read without them.",
            "to keep them, pass {images}",
        )
    for usual, _ in Counter(shape for _, shape in shapes).most_common(1):
        for entry, shape in shapes:
            if shape != usual:
                cause = f"It has {_describe(*shape)}, and most images have {_describe(*usual)}."
                problems.skip(entry.id, "mixed features", f"{cause} Extract all in one way.")


def _describe(width: int, has_boxes: bool) -> str:
    return f"width {width} {'with' if has_boxes else 'without'} boxes"


def _matched(
    entries: Sequence[Entry], names: list[str], noun: str, place: Path, problems: Problems
) -> Iterator[tuple[Entry, str]]:
    for entry, (found, fitting) in zip(entries, match_listing(entries, names), strict=True):
        name, rivals = entry.file_name or entry.id, [names[each] for each in fitting[:2]]
        if found is not None:
            yield entry, names[found]
        elif not rivals:
            cause = f"Nothing in {place} is named after {excerpt(name)}."
            if _LEAVES_FOLDER.search(name):
                cause += " A name can't lead outside that folder."
            problems.skip(entry.id, f"missing {noun}", cause)
        elif len(rivals) > 1:
            cause = f"Both {rivals[0]} and {rivals[1]} in {place} fit. Name one in full."
            problems.skip(entry.id, f"ambiguous {noun}", cause)
        else:
            cause = f"{rivals[0]} in {place} fits another image too. List each image once."
            problems.skip(entry.id, f"ambiguous {noun}", cause)


def _each(
    entries: Sequence[Entry], check: Callable[[Entry], Result], noun: str, problems: Problems
) -> Iterator[tuple[Entry, Result]]:
    """Run a check on threads, and yield the entries that pass with its result."""

    def attempt(entry: Entry) -> Result | VaricapError:
        try:
            return check(entry)
        except VaricapError as error:
            return error

    with progress(f"Checking each image's {noun}", len(entries)) as advance:
        for entry, result in zip(entries, read_ahead(attempt, entries), strict=True):
            if isinstance(result, VaricapError):
                problems.skip(entry.id, f"unusable {noun}", str(result))
            else:
                yield entry, result
            advance()
