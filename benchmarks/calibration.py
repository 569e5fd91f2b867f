"""The figures behind `--diversity human` for a model that has no dataset to calibrate on.

python benchmarks/calibration.py REFERENCES
"""

from pathlib import Path

from cyclopts import App

from varicap.captions import inputs
from varicap.pipeline.selection.function_words import function_word_frequencies
from varicap.scoring.metrics.diversity import self_cider
from varicap.text.tokenizer import tokenize


def words(table):
    return [[tokenize(caption) for caption in each] for each in table.captions.values()]


def people(references: Path, split: str | None = None):
    """The self-CIDEr of 2 to 5 people's captions, under the built-in document frequencies."""
    sets = words(inputs.load(references, "references", split=split))
    for n in range(2, 6):
        scores = self_cider([each[:n] for each in sets], function_word_frequencies())
        print(f"{n} captions: {scores.mean():.3f} over {len(sets):,} images")


if __name__ == "__main__":
    App(default_command=people)()
