"""Everything that `prepare` can find wrong before it writes or encodes anything."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import regex

from varicap.data.encoders.encoder import EncoderSpec
from varicap.data.photos import check_photo, photos_under
from varicap.data.prepare.entries import Entry, Problems
from varicap.data.prepare.feature_files import FeatureFiles
from varicap.data.prepare.regions import read_regions
from varicap.errors import VaricapError, counted, excerpt, warn
from varicap.files import digest_of_file
from varicap.progress import progress, say
from varicap.text.names import match_listing
from varicap.text.readers import CaptionFile
from varicap.text.readers.path_splits import assign_path_splits
from varicap.text.tokenizer import tokenize, warn_if_unspaced, warn_of_markers
from varicap.threads import read_ahead

Result = TypeVar("Result")

_LEAVES_FOLDER = regex.compile(r"(^|[/\\])\.\.([/\\]|$)")
_COCO_FOLDER = regex.compile(r"20\d\d[/\\]")


def check_captions(source: CaptionFile, tokenizer: str, problems: Problems) -> list[Entry]:
    """Tokenise the images that take part. Where a file gives splits, those are the ones in one."""
    images = [image for image in source.images if image.id not in source.flagged]
    if source.flagged:
        say(f"Left out {counted(len(source.flagged), 'image')} with only flagged captions.")
    if not any(image.captions for image in images):
        say(f"{source.path} has no captions, so its images make a test split to caption.")
        return [Entry(image.id, image.file_name, "test") for image in images]
    warn_of_markers((each for image in images for each in image.captions), "captions")
    # COCO's train2014/ and val2014/ are its editions, which published splits cut across.
    unsplit = not any(each.split or _COCO_FOLDER.search(each.file_name or "") for each in images)
    if unsplit and not source.split_faults and assign_path_splits(images, own_folder=False):
        say("Took the splits from the folders in the photos' names.")
    for path, uncaptioned in source.split_lists.items():
        note = f" There are no captions for {uncaptioned:,} of its photos." if uncaptioned else ""
        say(f"Took a split from {path}.{note}")
    if any(image.split for image in images):
        listed = len(images)
        images = [image for image in images if image.split or image.id in source.split_faults]
        if left_out := listed - len(images):
            say(f"Left out {left_out:,} of {listed:,} images, for being in no split.")
    entries = []
    with progress("Tokenising", len(images)) as advance:
        for image in images:
            if fault := source.split_faults.get(image.id):
                problems.skip(image.id, "unclear split", f"{fault}. Give it one split.")
            entry = Entry(image.id, image.file_name, image.split, captions=[], words=[])
            for number, caption in enumerate(image.captions, 1):
                if words := tokenize(caption, tokenizer):
                    entry.captions.append(caption)
                    entry.words.append(" ".join(words))
                else:
                    cause = f"Caption {number}, {excerpt(caption)}, has no words."
                    problems.note(image.id, "empty caption", cause)
            if not entry.captions:
                problems.skip(image.id, "no captions", "Give it a caption, or remove it.")
            entries.append(entry)
            advance()
    warn_if_unspaced([each.words[0] for each in entries[:1000] if each.words], "captions")
    return entries


def check_photos(entries: Sequence[Entry], folder: Path, problems: Problems) -> None:
    names = photos_under(folder)
    for entry, name in _matched(entries, names, "photo", folder, problems):
        entry.photo = name
    found = [entry for entry in entries if entry.photo]

    def measure(entry: Entry) -> tuple[int, int]:
        size = check_photo(path := folder / str(entry.photo))
        entry.digest = digest_of_file(path)
        return size

    for entry, size in _each(found, measure, "photo", problems):
        entry.size = size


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
