"""The figures behind `--diversity human` for a model that has no dataset to calibrate on.

python benchmarks/calibration.py people REFERENCES
python benchmarks/calibration.py default-model PHOTOS_JSON PHOTO_FOLDER CORPUS
"""

from pathlib import Path

import torch
from cyclopts import App

from varicap.data.batches import Images
from varicap.data.photos import load_photo
from varicap.decoding.decoder import Request
from varicap.decoding.table import make_decoder
from varicap.devices import seeded_generator
from varicap.inference.hub_model import open_model
from varicap.metrics.diversity import self_cider
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.defaults import DEFAULT_MODEL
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
@torch.no_grad()
def default_model(references: Path, photos: Path, corpus: Path, split: str = "val"):
    """The diversity at which its sets are as varied as those of a large corpus."""
    table, cpu = inputs.load(references, "references", split=split), torch.device("cpu")
    people = words(inputs.load(corpus, "corpus"))
    frequencies = DocumentFrequencies.count(people)
    source = open_model(DEFAULT_MODEL, None)
    model, _ = source.load_model("best", cpu)
    select, pools = make_decoder("select", {}, type(model)), []
    for name in table.file_names.values():
        ((features, _, _),) = model.photo_encoder(source.blueprint.encoder)(
            [load_photo(photos / name)]
        )
        request = Request(5, source.frequencies, seeded_generator(cpu, 0))
        pools += select.pools(model, model.encode(Images.stack([(features, None)])), request)
    target = self_cider([each[:5] for each in people], frequencies).mean()
    diversity, reached = calibrate(pools, 5, target, frequencies)
    print(f"{select.settings()}, {len(pools)} photos")
    print(f"diversity {diversity}: self-CIDEr {100 * reached:.1f}, people {100 * target:.1f}")


if __name__ == "__main__":
    app()
