"""An image on its way into a dataset, and what can be wrong with it."""

import math
from dataclasses import dataclass, field

from varicap.captions.names import ImageName
from varicap.core.errors import VaricapError

_PROBLEMS_SHOWN = 5  # of each kind


@dataclass(slots=True)
class Entry(ImageName):
    split: str | None = None
    captions: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # for each caption, its words between spaces
    photo: str | None = None  # within the image folder
    size: tuple[int, int] | None = None  # the photo's width and height
    digest: str | None = None  # of the photo's bytes, or else of the features
    picture: bytes | None = None  # a digest of the photo's pixels, or of those of a copy
    miniature: bytes = b""
    feature_key: str | None = None
    box_key: str | None = None
    categories: list[str] = field(default_factory=list)

    @property
    def content(self) -> object:
        """What copies of an image have in common."""
        return self.picture or self.digest or self.id


@dataclass
class Problems:
    """Everything that the checks find, so that it can be reported at once."""

    found: list[dict[str, str]] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)  # ids of the images that can't be used

    def note(self, image: str, kind: str, cause: str) -> None:
        self.found.append({"image": image, "kind": kind, "cause": cause})

    def skip(self, image: str, kind: str, cause: str) -> None:
        self.note(image, kind, cause)
        self.skipped.add(image)

    def listing(self) -> str:
        by_kind: dict[str, list[dict[str, str]]] = {}
        for problem in self.found:
            by_kind.setdefault(problem["kind"], []).append(problem)
        lines = []
        for kind, problems in by_kind.items():
            lines.append(f"  {kind} ({len(problems):,})")
            lines += [f"    {p['image'][:200]}: {p['cause']}" for p in problems[:_PROBLEMS_SHOWN]]
            if len(problems) > _PROBLEMS_SHOWN:
                lines.append(f"    and {len(problems) - _PROBLEMS_SHOWN:,} more")
        return "\n".join(lines)

    def refuse_if_serious(self, images: int, *, strict: bool, max_skipped: float) -> None:
        skipped = len(self.skipped)
        if skipped == images:
            none = f"None of the {images:,} images" if images > 1 else "No image"
            cause, others = f"{none} can be used", []
        elif strict and self.found:
            cause, others = "These problems were found", ["leave out {strict}"]
        elif skipped > math.ceil(max_skipped * images):
            cause = f"{skipped:,} of {images:,} images can't be used, which is more than "
            cause, others = f"{cause}{max_skipped:.0%}", ["raise {max_skipped}"]
        else:
            return
        raise VaricapError(f"{cause}:\n{self.listing()}", "put these right", *others)
