"""Everything that `prepare` can find wrong before it writes or encodes anything."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import regex

from varicap.data.encoders import EncoderSpec
from varicap.data.entries import Entry, Problems
from varicap.data.feature_files import FeatureFiles
from varicap.data.matching import match_names
from varicap.data.photos import check_photo
from varicap.data.regions import read_regions
from varicap.data.threads import read_ahead
from varicap.errors import VaricapError, warn
from varicap.progress import progress, say
from varicap.text.readers import CaptionFile
from varicap.text.readers.folders import files_under
from varicap.text.readers.records import PHOTO_SUFFIXES, excerpt
from varicap.text.tokenizer import mostly_unspaced, tokenize

Result = TypeVar("Result")

_LEAVES_FOLDER = regex.compile(r"^([/\\]|\w:)|(^|[/\\])\.\.([/\\]|$)")


def check_captions(source: CaptionFile, tokenizer: str, problems: Problems) -> list[Entry]:
    """Tokenise the images that take part. Where a file gives splits, those are the ones in one."""
    images = source.images
    for path, uncaptioned in source.split_lists.items():
        note = (
            f" {uncaptioned:,} of the photos that it lists have no captions." if uncaptioned else ""
        )
        say(f"Took a split from {path}.{note}")
    if any(image.split for image in images):
        images = [image for image in images if image.split or image.id in source.split_faults]
        if left_out := len(source.images) - len(images):
            say(f"Left out {left_out:,} of {len(source.images):,} images, which are in no split.")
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
    _warn_of_unspaced_scripts(entries)
    return entries


def check_photos(entries: Sequence[Entry], folder: Path, problems: Problems) -> None:
    names = files_under(folder, PHOTO_SUFFIXES)
    for entry, name in _matched(entries, names, "photo", folder, problems):
        entry.photo = name
    found = [entry for entry in entries if entry.photo]
    for entry, size in _each(
        found, lambda e: check_photo(f"{folder}/{e.photo}"), "photo", problems
    ):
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

    def measure(entry: Entry) -> tuple[int, bool]:
        rows, corners = read_regions(entry, features, boxes)
        if encoder is not None and len(rows) != encoder.regions:
            raise VaricapError(
                f"It has {len(rows)} regions, but {encoder} gives {encoder.regions}. Correct "
                "--grid, or leave out --encoder."
            )
        return rows.shape[1], corners is not None

    found = [entry for entry in entries if entry.feature_key and (boxes is None or entry.box_key)]
    shapes = list(_each(found, measure, "features", problems))
    for usual, _ in Counter(shape for _, shape in shapes).most_common(1):
        for entry, shape in shapes:
            if shape != usual:
                cause = f"It has {_describe(*shape)}, and most images have {_describe(*usual)}."
                problems.skip(entry.id, "mixed features", f"{cause} Extract all in one way.")


def _warn_of_unspaced_scripts(entries: Sequence[Entry]) -> None:
    sample = [entry.words[0] for entry in entries[:1000] if entry.words]
    if mostly_unspaced(sample):
        warn(
            "These captions are in a script without spaces, so whole phrases count as words. "
            "Pass --tokenizer characters, or put spaces between the words."
        )


def _describe(width: int, has_boxes: bool) -> str:
    return f"width {width} {'with' if has_boxes else 'without'} boxes"


def _matched(
    entries: Sequence[Entry], names: list[str], noun: str, place: Path, problems: Problems
) -> Iterator[tuple[Entry, str]]:
    matches = match_names(entries, names)
    # One photo under two ids could be in two splits. Only the one that names it exactly keeps it.
    claims = Counter(found[0] for found in matches if len(found) == 1)
    exact_claims = Counter(entry.file_name or entry.id for entry in entries)
    for entry, found in zip(entries, matches, strict=True):
        name = entry.file_name or entry.id
        if not found:
            cause = f"Nothing in {place} is named after {excerpt(name)}."
            if _LEAVES_FOLDER.search(name):
                cause += " A name can't lead outside that folder."
            problems.skip(entry.id, f"missing {noun}", cause)
        elif len(found) > 1:
            cause = f"Both {found[0]} and {found[1]} in {place} fit. Name one in full."
            problems.skip(entry.id, f"ambiguous {noun}", cause)
        elif claims[found[0]] > 1 and (found[0] != name or exact_claims[name] > 1):
            cause = f"{found[0]} in {place} fits another image too. List each image once."
            problems.skip(entry.id, f"ambiguous {noun}", cause)
        else:
            yield entry, found[0]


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
