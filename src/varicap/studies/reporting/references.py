"""People's captions of the images in a report, and what they score."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from varicap.captions import inputs
from varicap.core.errors import VaricapWarning, warn
from varicap.core.files import StrPath
from varicap.datasets.dataset import Dataset
from varicap.photos.named import NamedPhotos
from varicap.photos.spool import PhotoFile
from varicap.scoring import keys
from varicap.scoring.digests import references_digest
from varicap.scoring.scorer import DEFAULT_RESAMPLES, Scorer
from varicap.studies.reporting.results import Labels, Result
from varicap.studies.reporting.systems import System
from varicap.text.tokenizer import AUTO

_BESIDE_PEOPLE = "cider,bleu_4,rouge_l"


@dataclass(frozen=True)
class References:
    captions: dict[str, list[str]]
    photos: Mapping[str, PhotoFile]
    tokenizer: str
    source: str
    file_names: dict[str, str]

    @classmethod
    def of_split(cls, dataset: Dataset, split: str, most: int | None = None) -> Self:
        images = {dataset.ids[image]: image for image in dataset.scored_images(split, most)}
        photos = {name: photo for name, image in images.items() if (photo := dataset.photo(image))}
        return cls(
            {name: dataset.captions(image) for name, image in images.items()},
            photos,
            dataset.tokenizer,
            f"the {split} split of {dataset.path}",
            {name: dataset.photo_names[images[name]] or name for name in photos},
        )

    @classmethod
    def of_file(cls, path: StrPath, images: StrPath | None, split: str | None) -> Self:
        table = inputs.load(path, "references", split=split)
        photos = {} if images is None else NamedPhotos(images).find(table.named(table.captions))
        if images is not None and not photos:
            warn(f"{images} has none of the photos that {path} names.")
        return cls(table.captions, photos, AUTO, str(path), table.file_names)

    def score(self, candidates: Path | inputs.CaptionTable) -> Result:
        table = inputs.CaptionTable(self.source, self.captions, self.file_names)
        captions = table.match(inputs.load(candidates, "candidates"))
        comparable = replace(self, captions={i: self.captions[i] for i in captions}).several
        scored = Scorer(self.captions, tokenizer=self.tokenizer).score(
            captions,
            per_image=True,
            bootstrap=DEFAULT_RESAMPLES,
            tradeoff=comparable and all(len(each) > 1 for each in captions.values()),
        )
        return Result.of_scores(scored, captions)

    def made(self, result: Result) -> bool:
        """Whether these are the references behind `result`, as far as it says."""
        if result.references is None:
            return True
        first = list(self.captions)[: result.summary.get("images")]
        sets = (self.captions.get(image, []) for image in result.captions or first)
        return result.references == references_digest(sets)

    def beside_people(self, systems: Iterable[System], name: str) -> list[System]:
        """Score people, and each system that has captions, against all the references but one."""
        scorer = Scorer(self.captions, metrics=_BESIDE_PEOPLE, tokenizer=self.tokenizer)

        def scored(captions: dict[str, list[str]] | None) -> Result:
            return Result.of_scores(scorer.human(captions, bootstrap=DEFAULT_RESAMPLES), {})

        with warnings.catch_warnings(action="ignore", category=VaricapWarning):  # said already
            rows = [
                System(each.labels, [scored(seed.captions) for seed in each.seeds])
                for each in systems
                if all(seed.captions.keys() == self.captions.keys() for seed in each.seeds)
                and not each.labels.curve
            ]
            return [System(Labels(name=name), [scored(None)]), *rows] if rows else []

    @property
    def several(self) -> bool:
        """Whether people can be scored against one another."""
        return sum(len(each) > 1 for each in self.captions.values()) > 1

    def people(self, metrics: str | None = None) -> Result:
        """Score people, without those of `metrics` that have no leave-one-out form."""
        asked = keys.parse(metrics) if metrics else []
        names = [
            key
            for key in asked
            if keys.METRICS[key].for_people and keys.METRICS[key].needs <= {"references", "sets"}
        ]
        scorer = Scorer(self.captions, metrics=names or None, tokenizer=self.tokenizer)
        return Result.of_scores(scorer.human(per_image=True, bootstrap=DEFAULT_RESAMPLES), {})
