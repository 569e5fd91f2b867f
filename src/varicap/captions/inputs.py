"""Captions as users give them, and matching candidates' ids with those of the references."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, cast

from varicap.captions.names import ImageName, Names
from varicap.captions.readers import CaptionFile
from varicap.captions.readers.columns import ColumnNames, Role
from varicap.captions.readers.detect import read_columns
from varicap.captions.readers.json_files import read_records
from varicap.captions.readers.records import MAX_CAPTION_CHARACTERS, MAX_CAPTIONS_PER_IMAGE
from varicap.captions.source import CaptionSource
from varicap.core.errors import VaricapError, counted, excerpt, list_ids, unknown, warn


@dataclass
class CaptionTable:
    """The captions of each image that has any, by id."""

    source: str
    captions: dict[str, list[str]]
    file_names: dict[str, str] = field(default_factory=dict)
    # A list of "records" names its images. In a list of "captions", the ids are the places.
    listed: Literal["records", "captions"] | None = None

    flagged: list[ImageName] = field(default_factory=list)  # they have only void captions
    from_model: bool = False  # varicap has just decoded them, so they can't be copies
    shards: dict[str, str] = field(default_factory=dict)  # by id, where the file names them

    @property
    def texts(self) -> list[str]:
        return [caption for each in self.captions.values() for caption in each]

    def named(self, ids: Iterable[str]) -> list[ImageName]:
        return [ImageName(i, self.file_names.get(i), shard=self.shards.get(i)) for i in ids]

    def captions_of(self, images: Sequence[ImageName]) -> dict[str, list[str]]:
        """Return the captions of those images that are here too, under their ids."""
        matches = zip(images, self._names.match(images), strict=True)
        ids = {image.id: self._images[at].id for image, (at, _) in matches if at is not None}
        return {theirs: self.captions[own] for theirs, own in ids.items() if own in self.captions}

    @cached_property
    def _images(self) -> list[ImageName]:
        return [*self.named(self.captions), *self.flagged]

    @cached_property
    def _names(self) -> Names:
        return Names(self._images)

    def find(self, name: str) -> str | None:
        """The id here of the one image that this id or file name fits."""
        if name in self.captions:
            return name
        ((place, _),) = self._names.match([ImageName(name)])
        return None if place is None or place >= len(self.captions) else self._images[place].id

    def match(self, candidates: "CaptionTable") -> dict[str, list[str]]:
        """The candidates under the ids that their images have here."""
        if "captions" in (self.listed, candidates.listed) and (paired := self._pair(candidates)):
            return paired
        if candidates.captions.keys() <= self.captions.keys() and all(
            self.file_names.get(image, image) == name
            for image, name in candidates.file_names.items()
        ):
            return candidates.captions
        ours = candidates.named(candidates.captions)
        matches = list(zip(ours, self._names.match(ours), strict=True))
        if missing := [image for image, match in matches if not match.fitting]:
            raise self._missing(missing, candidates)
        for image, (place, fitting) in matches:
            if place is None:
                rivals = [self._images[each].file_name or self._images[each].id for each in fitting]
                also = "" if len(fitting) > 1 else ", which another of its images fits too"
                raise VaricapError(
                    f"{excerpt(image.id)} in {candidates.source} fits {list_ids(rivals)} in "
                    f"{self.source}{also}. Name each image in one way, and in full."
                )
        found = {self._images[m.place or 0].id: candidates.captions[i.id] for i, m in matches}
        if void := [image for image in found if image not in self.captions]:
            if len(void) == len(found):
                raise self._missing(ours, candidates)
            warn(
                f"Left out {counted(len(void), 'image')} whose references are all flagged in "
                f"{self.source}: {list_ids(void)}."
            )
        return {image: captions for image, captions in found.items() if image in self.captions}

    def _missing(self, missing: list[ImageName], candidates: "CaptionTable") -> VaricapError:
        for image in missing:
            if image.file_name and image.id in self.file_names:
                return VaricapError(
                    f"Image {excerpt(image.id)} is {excerpt(image.file_name)} in "
                    f"{candidates.source}, but {excerpt(self.file_names[image.id])} in "
                    f"{self.source}.",
                    "check that both are of the same split",
                    "go by the ids alone by naming their column with {image_column}",
                )
        return VaricapError(
            f"{len(missing):,} of the {counted(len(candidates.captions), 'image')} in "
            f"{candidates.source} {'have' if missing[1:] else 'has'} no captions in {self.source}: "
            f"{list_ids(image.id for image in missing)}. Ids there look like "
            f"{list_ids(self.captions, 2)}. Check that both are of the same split."
        )

    def _pair(self, candidates: "CaptionTable") -> dict[str, list[str]] | None:
        """Pair two lists by their order.

        Return None if the candidates' names are places in this list.
        """
        if self.listed and candidates.listed and len(self.captions) == len(candidates.captions):
            by_order = (
                self.listed == "records" or candidates.captions.keys() != self.captions.keys()
            )
            if by_order or candidates.listed == "captions":
                return dict(zip(self.captions, candidates.captions.values(), strict=True))
        if candidates.listed != "captions" and candidates.captions.keys() <= self.captions.keys():
            return None
        raise VaricapError(
            "A list of captions names no images, so it needs another list of the same length. "
            f"The counts are {len(candidates.captions)} in {candidates.source}, and "
            f"{len(self.captions)} in {self.source}. Give two such lists, or name each image."
        )


def load_candidates(
    candidates: "CaptionSource | CaptionTable", references: CaptionTable | None
) -> CaptionTable:
    """Read the candidates from one source, or from a list of files."""
    files = list(candidates) if isinstance(candidates, list | tuple) else []
    if not files or not all(isinstance(each, os.PathLike | CaptionFile) for each in files):
        return load(candidates, "candidates")
    tables = [load(cast(CaptionSource, each), "candidates") for each in files]
    return _joined(tables, references) if tables[1:] else tables[0]


def _joined(tables: Sequence[CaptionTable], references: CaptionTable | None) -> CaptionTable:
    """Join several systems' or runs' captions as one set for each image."""
    base, shards = references or tables[0], dict[str, str]()
    for image, shard in (each for table in tables for each in table.shards.items()):
        # One job may name a shard with more folders than another.
        short, long = sorted((shards.setdefault(image, shard), shard), key=len)
        if not f"/{long}".endswith(f"/{short.lstrip('/')}"):
            raise VaricapError(
                f"{excerpt(image)} is a sample of {short} in one file and of {long} in another, so "
                "its captions are not of one photo. Name one file at a time."
            )
    first, *others = parts = [base.match(table) for table in tables]
    for table, part in zip(tables[1:], others, strict=True):
        if unpaired := sorted(first.keys() ^ part.keys()):
            raise VaricapError(
                f"{tables[0].source} and {table.source} must have the same images, but only one of "
                f"them has {list_ids(unpaired)}."
            )
    captions = {image: [each for part in parts for each in part[image]] for image in first}
    for image, each in captions.items():
        check_captions(each, f"Image {excerpt(image)}")
    listed = base.listed if base.listed == "captions" else None
    file_names = {image: name for image, name in base.file_names.items() if image in captions}
    return CaptionTable(tables[0].source, captions, file_names, listed, shards=base.shards)


def as_id(image: Any) -> str:
    """Return an id as text, so that 42, "42" and an array's or tensor's 42 are one id."""
    if not isinstance(image, str):
        with suppress(TypeError):
            return str(operator.index(image))
    return str(image)


def load(
    captions: "CaptionSource | CaptionTable",
    role: str,
    *,
    split: str | None = None,
    columns: ColumnNames | None = None,
) -> CaptionTable:
    """Read and check the `role` (such as "references"), keeping only `split` if it is given."""
    side: Role = "candidates" if role in ("candidates", "baseline") else "references"
    columns = replace(columns or ColumnNames(), role=side)
    if isinstance(captions, str | os.PathLike):
        captions = read_columns(captions, columns)
    if isinstance(captions, CaptionTable):
        table = captions
    elif isinstance(captions, CaptionFile):
        table = _from_file(captions, split, side)
    elif isinstance(captions, Mapping):
        table = _from_mapping(captions, f"the {role}")
    elif isinstance(captions, Sequence) or hasattr(captions, "tolist"):
        table = _from_list(list(captions), f"the {role}", split, columns)
    else:
        raise VaricapError(
            f"The {role} must be a path, a dict from image id to captions or a list, "
            f"not a {type(captions).__name__}."
        )
    if not table.captions:
        raise VaricapError(f"There are no captions in {table.source}.")
    return table


def _from_file(file: CaptionFile, split: str | None, role: Role | None) -> CaptionTable:
    if file.unreadable:  # scores without them would pass for those of the whole
        raise VaricapError(next(iter(file.unreadable.values())))
    images = [image for image in file.images if image.captions]
    bare = [i.id for i in file.images if not i.captions and split in (None, i.split)]
    if bare and role == "candidates":
        warn(f"Left out {counted(len(bare), 'image')} without captions: {list_ids(bare)}.")
    if split is not None:
        splits = sorted({image.split for image in images if image.split})
        if not splits:
            raise VaricapError(f"{file.path} names no splits.", "leave out {split}")
        if split not in splits:
            raise unknown(f"split of {file.path}:", split, splits)
        if faults := file.split_faults:
            some = counted(len(faults), "image", "has", "have")
            warn(f"In {file.path}, {some} an unclear split: {list_ids(faults)}.")
        images = [image for image in images if image.split == split]
    return CaptionTable(
        str(file.path),
        {image.id: image.captions for image in images},
        {image.id: image.file_name for image in images if image.file_name},
        "captions" if file.by_order else None,
        [image for image in file.images if image.id in file.flagged],
        shards={image.id: image.shard for image in images if image.shard},
    )


def _from_list(
    items: Sequence[object], source: str, split: str | None, columns: ColumnNames
) -> CaptionTable:
    if items and all(isinstance(item, Mapping) for item in items):
        table = _from_file(read_records(items, source, columns), split, columns.role)
        return replace(table, listed=table.listed or "records")
    return replace(_from_mapping(dict(enumerate(items)), source), listed="captions")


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
