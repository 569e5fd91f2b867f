"""`select` on other systems' captions and on a run: what it gains, and its time and memory.

python benchmarks/selection.py gain CANDIDATES REFERENCES
python benchmarks/selection.py scale CANDIDATES [--command PATH_OF_VARICAP]
python benchmarks/selection.py speed RUN OTHER_VERSIONS_SRC
python benchmarks/selection.py photos CANDIDATES REFERENCES PHOTOS OBJECTS SYNONYMS [--corpus FILE]
python benchmarks/selection.py strangers CAPTIONS
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from cyclopts import App
from measure import run

import varicap
from varicap.captions import inputs
from varicap.captions.readers.folders import PhotoFolder
from varicap.commands.select import _frequencies
from varicap.judges.image_text import ImageTextJudge
from varicap.photos.decoding import load_photo
from varicap.pipeline.presets import COVERAGE
from varicap.pipeline.selection.candidates import given_samples
from varicap.pipeline.selection.pool import Pool
from varicap.pipeline.selection.similarity import WordSimilarity

app = App()


@app.command
def gain(candidates: Path, references: Path, diversities: tuple[float, ...] = (0.4, 0.6, 0.8)):
    scorer = varicap.Scorer(references, metrics="cider,self_cider")
    pools = inputs.load(candidates, "candidates").captions
    print("first five", scorer.score({image: each[:5] for image, each in pools.items()})["scores"])
    for diversity in diversities:
        print(
            diversity,
            scorer.score(varicap.select(pools, diversity=diversity))["scores"],
        )


@app.command
def scale(candidates: Path, command: str = "varicap"):
    pools = inputs.load(candidates, "candidates").captions
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pools.json"
        for copies in (1, 10):
            more = {f"{image}-{n}": each for n in range(copies) for image, each in pools.items()}
            path.write_text(json.dumps(more))
            usage = run([command, "select", path, "--json"])
            print(f"{len(more):,} images: {usage.seconds:.1f} s, {usage.megabytes:.0f} MB")


@app.command
def speed(run_folder: Path, other: Path, images: int = 64, repeats: int = 3):
    """`select` on a run, in turns with the version of varicap whose `src` folder is `other`."""
    command = [sys.executable, "-m", "varicap", "evaluate", run_folder, "--decoder", "select"]
    command += ["--protocol", "same-captions", "--max-images", str(images), "--json"]
    versions = {"other": {"PYTHONPATH": str(other)}, "this": {}}
    times = {name: [] for name in versions}
    for _ in range(repeats):
        for name, variables in versions.items():
            printed = subprocess.check_output(command, env=os.environ | variables)
            times[name].append(round(1000 * json.loads(printed)["seconds_per_image"]))
    theirs, ours = map(statistics.median, times.values())
    print(f"ms a photo: {times}, x {theirs / ours:.2f}")


def with_bonuses(samples, bonuses):
    pairs = zip(samples.captions, bonuses, strict=True)
    return samples._replace(captions=[each._replace(bonus=bonus) for each, bonus in pairs])


@app.command
def photos(
    candidates: Path,
    references: Path,
    folder: Path,
    objects: Path,
    synonyms: Path,
    corpus: Path | None = None,
    self_ciders: tuple[float, ...] = (87, 88.2, 90),
):
    """What the image-text score changes, by its weight, at equal self-CIDEr."""
    table, judge = inputs.load(candidates, "candidates"), ImageTextJudge(None, "auto")
    paths = PhotoFolder(folder).find_all(table.named(table.captions))
    similarity = WordSimilarity(_frequencies(list(table.captions.values()), "ptb"))
    written = [given_samples(each, "ptb", 5) for each in table.captions.values()]
    verdicts = [
        judge.scores(load_photo(path), [each.text for each in samples.captions])
        for path, samples in zip(paths, written, strict=True)
    ]
    keys = ["self_cider", "cider", "chair_s", "chair_i"]
    scorer = varicap.Scorer(
        references, metrics=keys, corpus=corpus, objects=objects, synonyms=synonyms
    )
    count = len(table.captions)
    resamples = np.random.default_rng(0).integers(count, size=(2000, count))
    without = {}
    for weight in (0, 3, 10, 30):
        judged, curve = zip(written, verdicts, strict=True), []
        pools = [Pool(with_bonuses(s, weight * fits), similarity, COVERAGE) for s, fits in judged]
        for diversity in np.linspace(0, 1, 11):
            filled = (
                [*p.choose(5, diversity), *s.fallbacks] for p, s in zip(pools, written, strict=True)
            )
            texts = ([each.text for each in chosen[:5]] for chosen in filled)
            sets = dict(zip(table.captions, texts, strict=True))
            scores = scorer.score(sets, per_image=True)["per_image"]
            curve.append([[image[key] for key in keys] for image in scores.values()])
        reached = np.array(curve)[..., 0].mean(1)
        print(f"weight {weight}: self-CIDEr goes from {reached[0]:.1f} to {reached[-1]:.1f}")
        for target in (each for each in self_ciders if reached[0] <= each <= reached[-1]):
            at = np.apply_along_axis(partial(np.interp, target, reached), 0, curve)
            if not weight:
                without[target] = at
            if target in without:
                leads = (at - without[target])[resamples].mean(1)
                rows = zip(keys, at.mean(0), *np.percentile(leads, [2.5, 97.5], 0), strict=True)
                print(*(f"  {k} {m:.1f} ({a:+.1f} to {b:+.1f})" for k, m, a, b in rows))


@app.command
def strangers(captions: Path, most: int = 1000):
    """How often another photo's caption is chosen first, when it leads a photo's own.

    Every second photo is used. A few photos are tried with several strangers each.
    """
    own = list(inputs.load(captions, "captions").captions.values())[1::2][:most]
    chance = random.Random(0)
    others = [[j for j in range(len(own)) if j != i] for i in range(len(own))]
    each = min(len(own) - 1, max(1, most // len(own)))
    pairs = [(i, j) for i in range(len(own)) for j in chance.sample(others[i], each)]
    first = 0
    for turn in range(each):  # so that no caption is counted many times in the frequencies
        given = {str(i): [own[j][0], *own[i]] for i, j in pairs[turn::each]}
        chosen = varicap.select(given, min(5, 1 + len(own[0])))
        first += sum(result["captions"][0] == given[result["image"]][0] for result in chosen)
    print(f"{100 * first / len(pairs):.1f}% of {len(pairs):,}, on {len(own):,} photos")


if __name__ == "__main__":
    app()
