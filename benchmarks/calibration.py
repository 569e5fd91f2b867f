"""The figures behind `--diversity human` for a model that has no dataset to calibrate on.

python benchmarks/calibration.py people REFERENCES
python benchmarks/calibration.py default-model PHOTOS_JSON PHOTO_FOLDER CORPUS
"""

from pathlib import Path

from cyclopts import App

import varicap
from varicap.jobs.photos import photo_items
from varicap.metrics.diversity import self_cider
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.scoring import inputs
from varicap.selection.calibration import calibrate
from varicap.selection.function_words import function_word_frequencies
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


@app.command
def default_model(references: Path, photos: Path, corpus: Path, split: str = "val"):
    """The diversity at which its sets are as varied as those of a large corpus."""
    table = inputs.load(references, "references", split=split)
    people = words(inputs.load(corpus, "corpus"))
    frequencies = DocumentFrequencies.count(people)
    pipeline = varicap.load().pipeline()
    items, _ = photo_items([photos / name for name in table.file_names.values()])
    pools = [each.pool for each in pipeline(items)]
    target = self_cider([each[:5] for each in people], frequencies).mean()
    diversity, reached = calibrate(pools, 5, target, frequencies)
    print(f"{pipeline.selection.settings()}, {len(pools)} photos")
    print(f"diversity {diversity}: self-CIDEr {100 * reached:.1f}, people {100 * target:.1f}")


if __name__ == "__main__":
    app()
