"""People's captions of the images in a report, and what they score."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from varicap.data.dataset import Dataset
from varicap.data.entries import Entry
from varicap.data.matching import match_names
from varicap.errors import VaricapError, warn
from varicap.files import StrPath
from varicap.metrics import inputs, keys
from varicap.metrics.scorer import DEFAULT_RESAMPLES, Scorer
from varicap.reporting.results import Result
from varicap.text.readers.folders import files_under
from varicap.text.readers.records import PHOTO_SUFFIXES


@dataclass(frozen=True)
class References:
    captions: dict[str, list[str]]
    photos: dict[str, Path]
    tokenizer: str
    source: str
    file_names: dict[str, str]

    @classmethod
    def of_split(cls, dataset: Dataset, split: str, most: int | None = None) -> Self:
        images = {dataset.ids[image]: image for image in dataset.split(split)[:most].tolist()}
        if not images:
            raise VaricapError(f"{dataset.path} has no {split} images. Choose another split.")
        photos = {name: photo for name, image in images.items() if (photo := dataset.photo(image))}
        return cls(
            {name: dataset.captions(image) for name, image in images.items()},
            photos,
            dataset.tokenizer,
            f"the {split} split of {dataset.path}",
            {name: photo.name for name, photo in photos.items()},
        )

    @classmethod
    def of_file(cls, path: StrPath, images: StrPath | None, split: str | None) -> Self:
        table = inputs.load(path, "references", split=split)
        photos = {}
        if images is not None:
            if not Path(images).is_dir():
                raise VaricapError(f"{images} is not a folder. Give --images that of the photos.")
            entries = [Entry(i, table.file_names.get(i), None, [], []) for i in table.captions]
            found = match_names(entries, files_under(Path(images), PHOTO_SUFFIXES))
            pairs = zip(table.captions, found, strict=True)
            photos = {image: Path(images) / names[0] for image, names in pairs if len(names) == 1}
            if not photos:
                warn(f"{images} has none of the photos that {path} names.")
        return cls(table.captions, photos, "ptb", str(path), table.file_names)

    def score(self, path: Path) -> Result:
        table = inputs.CaptionTable(self.source, self.captions, self.file_names)
        captions = table.match(inputs.load(path, "candidates"))
        comparable = replace(self, captions={i: self.captions[i] for i in captions}).several
        scored = Scorer(self.captions, tokenizer=self.tokenizer).score(
            captions,
            per_image=True,
            bootstrap=DEFAULT_RESAMPLES,
            tradeoff=comparable and all(len(each) > 1 for each in captions.values()),
        )
        return Result.of_scores(scored, captions)

    @property
    def several(self) -> bool:
        """Whether people can be scored against one another."""
        return sum(len(each) > 1 for each in self.captions.values()) > 1

    def people(self, metrics: str | None = None) -> Result:
        """Without those of `metrics` that have no leave-one-out form."""
        unfit = ("allspice", keys.ORACLE, "novel")
        names = [key for key in keys.parse(metrics) if not key.startswith(unfit)] if metrics else []
        scorer = Scorer(self.captions, metrics=names or None, tokenizer=self.tokenizer)
        return Result.of_scores(scorer.human(per_image=True, bootstrap=DEFAULT_RESAMPLES), {})
