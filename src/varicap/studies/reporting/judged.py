"""Caption files set beside one another by a judge's verdicts, where there are no references."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from varicap.captions import inputs
from varicap.captions.stores.text_store import TextStore
from varicap.commands.contexts import OWN_COLUMNS, with_own_text
from varicap.commands.truth_score import truth_by
from varicap.core.errors import VaricapError, counted, list_ids, warn
from varicap.core.files import StrPath
from varicap.core.progress import progress
from varicap.jobs.photos import draft_of
from varicap.photos.named import NamedPhotos, photo_file
from varicap.pipeline.checkable import checkable_text
from varicap.pipeline.models import Judge
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.scoring.scorer import DEFAULT_RESAMPLES, Scorer, with_truth
from varicap.studies.reporting.results import OWN_TEXT, Labels, Result
from varicap.studies.reporting.systems import Comparison, System
from varicap.text.caption import Verdict

Sets = dict[str, list[str]]


class Judged:
    """Several systems' captions of the photos that they all have, and those photos' own text."""

    def __init__(self, files: Mapping[str, Path], images: StrPath) -> None:
        self._files, self._sets = files, dict[str, Sets]()
        photos = NamedPhotos(images, OWN_COLUMNS)
        tables = {name: inputs.load(path, "candidates") for name, path in files.items()}
        fewest = min(tables.values(), key=lambda each: len(each.captions))
        for name, table in tables.items():
            self._sets[name] = table.captions_of(fewest.named(fewest.captions))
        shared = [i for i in fewest.captions if all(i in each for each in self._sets.values())]
        if not shared:
            raise VaricapError(f"{list_ids(map(str, files.values()))} have no image in common.")
        self._samples = photos.samples(fewest.named(shared))
        if lost := [image for image in shared if image not in self._samples]:
            if not self._samples:
                raise photos.lacks(lost)
            warn(f"{photos.lacks(lost).cause} They are left out.")
        self._notes = [
            f"“{name}” has {counted(more, 'more image')}, which another system or the photos lack."
            for name, table in tables.items()
            if (more := len(table.captions) - len(self._samples))
        ]
        store = TextStore()
        texts = {i: with_own_text(each, store).captions for i, each in self._samples.items()}
        own = {image: list(each) for image, each in texts.items() if each}
        # Text files that varicap wrote would be compared with themselves.
        if not any(_are_among(own, each) for each in self._sets.values()):
            self._sets = {OWN_TEXT: own} | self._sets

    def compare(self, judge: Judge, comparison: Comparison) -> None:
        comparison.verdicts = dict(self._verdicts(judge))
        if not comparison.verdicts:
            raise VaricapError("The judge failed on every photo.")
        comparison.photos = {i: photo_file(self._samples[i]) for i in comparison.verdicts}
        comparison.notes += self._notes
        chosen_by_it = []
        for name, sets in self._sets.items():
            sets = {i: sets[i] for i in self._samples if i in sets and i in comparison.verdicts}
            if not any(map(checkable_text, chain(*sets.values()))):
                comparison.notes.append(f"“{name}” says nothing that a picture could confirm.")
                continue
            truth = replace(
                truth_by(judge, lambda names: [each.id for each in names], self._files.get(name)),
                chances=lambda image, texts: [comparison.verdicts[image][t].truth for t in texts],
            )
            variety = ",self_cider" * all(each[1:] for each in sets.values())
            scorer = Scorer(metrics=f"truth,true_content,mean_length{variety}")
            with_truth(scorer, truth)
            table = inputs.CaptionTable(name, sets, from_model=True)
            scored = scorer.score(table, per_image=True, bootstrap=DEFAULT_RESAMPLES)
            comparison.systems[name] = System(Labels(name=name), [Result.of_scores(scored, sets)])
            chosen_by_it += [f"“{name}”"] * truth.chose
        comparison.notes.append(
            f"This judge also chose the captions of {' and '.join(chosen_by_it)}, so it flatters "
            "them. Read some beside their photos."
            if chosen_by_it
            else "If varicap chose any of these captions with this judge, then it flatters them."
        )

    def _verdicts(self, judge: Judge) -> Iterator[tuple[str, dict[str, Verdict]]]:
        """Judge all the systems' captions of a photo at once."""
        texts = {
            image: [*dict.fromkeys(chain(*(each.get(image, ()) for each in self._sets.values())))]
            for image in self._samples
        }
        judge.must_read([*chain(*texts.values())])
        drafts = (draft_of(each._replace(captions=texts[i])) for i, each in self._samples.items())
        with progress("Checking", len(texts)) as advance:
            for draft in build_pipeline(Recipe(judge=judge))(drafts):
                if draft.error:
                    warn(f"{draft.error} It is left out.")
                else:
                    yield str(draft.key), dict(zip(draft.given, draft.verdicts, strict=True))
                advance()


def _are_among(own: Sets, sets: Sets) -> bool:
    return all({*texts} <= {*sets[image]} for image, texts in own.items())
