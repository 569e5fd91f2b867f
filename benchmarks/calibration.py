"""The figures behind `--diversity human` for a model that has no dataset to calibrate on.

python benchmarks/calibration.py people REFERENCES
python benchmarks/calibration.py default-model PHOTOS_JSON PHOTO_FOLDER CORPUS [--precision NAME]
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from cyclopts import App

import varicap
from varicap.captions import inputs
from varicap.photos.decoding import load_photo
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import Judge
from varicap.pipeline.recipe import build_pipeline
from varicap.pipeline.selection.calibration import least_diversity
from varicap.pipeline.selection.function_words import function_word_frequencies
from varicap.scoring.metrics.diversity import self_cider
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.tokenizer import tokenize

app = App()


def words(table):
    return [[tokenize(caption) for caption in each] for each in table.captions.values()]


@app.command
def people(references: Path, split: str | None = None):
    """The self-CIDEr of 2 to 5 people's captions, under the built-in document frequencies."""
    sets = words(inputs.load(references, "references", split=split))
    for n in range(2, 6):
        scores = self_cider([each[:n] for each in sets], function_word_frequencies())
        print(f"{n} captions: {scores.mean():.3f} over {len(sets):,} images")


class Remembering(Judge):
    """Asks `judge` about each caption once. Its photos are their names."""

    def __init__(self, judge):
        self._judge, self._known = judge, defaultdict(dict)

    def check(self, views, sentences):
        ((path,), (own,)) = views, sentences
        known = self._known[path]
        if new := [each for each in own if each not in known]:
            known.update(zip(new, self._judge.verdicts(path, load_photo(path), new), strict=True))
        return [[known[each] for each in own]]


@app.command
def default_model(
    references: Path, photos: Path, corpus: Path, split: str = "val", precision: str = "auto"
):
    """The diversities at which its sets, unchecked and checked, are as varied as a corpus's."""
    table = inputs.load(references, "references", split=split)
    people = words(inputs.load(corpus, "corpus"))
    frequencies = DocumentFrequencies.count(people)
    target = self_cider([each[:5] for each in people], frequencies).mean()
    recipe = varicap.load(precision=precision, compare="words").recipe()
    paths = [photos / name for name in table.file_names.values()]
    drafts = (Draft(str(path), partial(load_photo, path)) for path in paths)
    written = list(build_pipeline(replace(recipe, selection=None, judge=None))(drafts))
    print(f"{recipe.selection.settings()}, {len(written)} photos, people {100 * target:.1f}")

    def reached(judge, diversity):  # the shortlist depends on the diversity, so each is run whole
        selection = replace(recipe.selection, diversity=diversity)
        choose = build_pipeline(replace(recipe, writer=None, selection=selection, judge=judge))
        done = choose(Draft(d.key, lambda d=d: d.key, samples=d.samples) for d in written)
        return self_cider([[*map(tokenize, each.captions)] for each in done], frequencies).mean()

    judges = {"none": None, recipe.judge.signature: Remembering(recipe.judge)}
    for name, judge in judges.items():
        diversity, reaches = least_diversity(partial(reached, judge), target)
        print(f"judge {name}: diversity {diversity}, self-CIDEr {100 * reaches:.1f}")


if __name__ == "__main__":
    app()
