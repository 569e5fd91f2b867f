"""Captions as users give them, and matching candidates' ids with those of the references."""

import operator
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from varicap.errors import VaricapError, unknown, warn
from varicap.files import StrPath
from varicap.text.readers import CaptionFile, read_captions
from varicap.text.readers.records import MAX_CAPTION_CHARACTERS, MAX_CAPTIONS_PER_IMAGE, excerpt

# A caption file, or a mapping from each image's id to its caption or captions.
Captions = StrPath | CaptionFile | Mapping[Any, str | Sequence[str]]

_IDS_SHOWN = 5


@dataclass
class CaptionTable:
    """The captions of each image that has any, by id."""

    source: str
    captions: dict[str, list[str]]
    file_names: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _ids_by_name(self) -> dict[str, str | None]:
        """The image that each form of a file name stands for, or None if there are several."""
        ids: dict[str, str | None] = {}
        for image in self.captions:
            for name in _name_forms(self.file_names.get(image, image)):
                ids[name] = image if ids.get(name, image) == image else None
        return ids

    def find(self, image: str, file_name: str | None = None) -> str | None:
        """The id here of an image that is known by this id or file name."""
        if image in self.captions:
            return image
        for name in (image, *_name_forms(file_name or image)):
            if found := name if name in self.captions else self._ids_by_name.get(name):
                return found
        return None

    def match(self, candidates: "CaptionTable") -> dict[str, list[str]]:
        """The candidates under the ids that their images have here."""
        ids = {
            name: self.find(name, candidates.file_names.get(name)) for name in candidates.captions
        }
        if missing := [name for name, image in ids.items() if image is None]:
            raise VaricapError(
                f"{len(missing)} of the {len(ids)} images in {candidates.source} have no captions "
                f"in {self.source}: {list_ids(missing)}. Ids there look like "
                f"{list_ids(self.captions, 2)}. Check that both are of the same split."
            )
        uses = Counter(ids.values())
        if clashing := [name for name, image in ids.items() if uses[image] > 1]:
            raise VaricapError(
                f"Several images in {candidates.source} match one image in {self.source}: "
                f"{list_ids(clashing)}. Name each image in one way."
            )
        return {image: candidates.captions[name] for name, image in ids.items() if image}


def _name_forms(path: str) -> list[str]:
    """The path, each shorter tail of it, and the name without its suffix."""
    parts = path.replace("\\", "/").split("/")
    stem, _, suffix = parts[-1].rpartition(".")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    return [*tails, stem] if stem and suffix.isalpha() else tails


def list_ids(ids: Iterable[str], shown: int = _IDS_SHOWN) -> str:
    names = list(ids)
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(excerpt, names[:shown])) + rest


def as_id(image: Any) -> str:
    """42, "42" and an array's or tensor's 42 are one id."""
    if not isinstance(image, str):
        with suppress(TypeError):
            return str(operator.index(image))
    return str(image)


def load(captions: Captions, role: str, *, split: str | None = None) -> CaptionTable:
    """Read and check the `role` (such as "references"), keeping only `split` if it is given."""
    if isinstance(captions, str | os.PathLike):
        captions = read_captions(captions)
    if isinstance(captions, CaptionFile):
        table = _from_file(captions, split)
    elif isinstance(captions, Mapping):
        table = _from_mapping(captions, f"the {role}")
    else:
        raise VaricapError(
            f"The {role} must be a path or a dict from image id to captions, "
            f"not a {type(captions).__name__}."
        )
    if not table.captions:
        raise VaricapError(f"There are no captions in {table.source}.")
    return table


def _from_file(file: CaptionFile, split: str | None) -> CaptionTable:
    images = [image for image in file.images if image.captions]
    if split is not None:
        splits = sorted({image.split for image in images if image.split})
        if not splits:
            raise VaricapError(f"{file.path} names no splits. Leave out --split.")
        if split not in splits:
            raise unknown(f"split of {file.path}:", split, splits)
        if faults := file.split_faults:
            warn(f"{len(faults)} images in {file.path} have an unclear split: {list_ids(faults)}.")
        images = [image for image in images if image.split == split]
    return CaptionTable(
        str(file.path),
        {image.id: image.captions for image in images},
        {image.id: image.file_name for image in images if image.file_name},
    )


def _from_mapping(mapping: Mapping[Any, Any], source: str) -> CaptionTable:
    table: dict[str, list[str]] = {}
    for image, value in mapping.items():
        several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        captions = table.setdefault(as_id(image), [])
        captions.extend(value if several else [value])
        check_captions(captions, f"Image {excerpt(image)} in {source}")
    return CaptionTable(source, table)


def check_captions(captions: Sequence[object], where: str) -> None:
    if not captions:
        raise VaricapError(f"{where} has no captions. Give it one, or leave it out.")
    if len(captions) > MAX_CAPTIONS_PER_IMAGE:
        raise VaricapError(f"{where} has more than the limit of {MAX_CAPTIONS_PER_IMAGE} captions.")
    for caption in captions:
        check_caption(caption, where)


def check_caption(caption: object, where: str) -> None:
    if not isinstance(caption, str):
        raise VaricapError(f"{where} has a caption that is not text: {excerpt(caption)}.")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise VaricapError(
            f"{where} has a caption longer than the limit of {MAX_CAPTION_CHARACTERS} characters."
        )
