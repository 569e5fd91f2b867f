"""Comparing by meaning against comparing by words.

python benchmarks/meaning.py pools REFERENCES PHOTOS POOLS [--split val]
python benchmarks/meaning.py sets POOLS REFERENCES CORPUS [--diversity X] [--no-judged] [--out DIR]
python benchmarks/meaning.py strangers CAPTIONS [--part tuning]

POOLS is JSON Lines, with the default model's samples and the default judge's verdicts for each
photo. CAPTIONS has several captions by people for each image.
"""

import json
import random
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from against_people import content_counts
from by_image import lines, with_interval
from cyclopts import App

import varicap
from varicap.captions import inputs
from varicap.photos.decoding import load_photo
from varicap.pipeline.comparison import by_meaning
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import Judge
from varicap.pipeline.presets import DIVERSITY, Selection
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.pipeline.selection.candidates import usable
from varicap.text.caption import Caption, Samples, Verdict
from varicap.text.style import Wording
from varicap.text.tokenizer import tokenize

METRICS = ["cider", "self_cider", "vendi"]
WAYS = ["words", "meaning"]
WORDING = Wording("sentence", "ptb")
app = App()


@app.command
def pools(references: Path, photos: Path, pools: Path, split: str = "val"):
    """Draw them, or continue."""
    done = {each["image"] for each in lines(pools)} if pools.exists() else set()
    names = inputs.load(references, "references", split=split).file_names.values()
    recipe = replace(varicap.load().recipe(), shortlist=None)
    paths = (photos / name for name in names if name not in done)
    for draft in build_pipeline(recipe)(Draft(p.name, partial(load_photo, p)) for p in paths):
        line = {
            "image": draft.key,
            "samples": [
                {"caption": c.text, "log_probability": c.log_probability, "complete": c.complete}
                for c in draft.samples.pseudo_references
            ],
            "verdicts": {c.text: c.verdict for c in draft.pool.candidates},
        }
        with pools.open("a") as file:
            print(json.dumps(line), file=file)


class Remembered(Judge):
    def __init__(self, chances):
        self._chances = chances

    def check(self, views, sentences):
        pairs = zip(views, sentences, strict=True)
        return [[Verdict(self._chances[photo, each]) for each in own] for photo, own in pairs]


def samples_of(pool):
    pseudo_references = [
        Caption(
            each["caption"], tokenize(each["caption"]), each["log_probability"], each["complete"]
        )
        for each in pool["samples"]
    ]
    return Samples(usable(pseudo_references), pseudo_references)


@app.command
def sets(
    pools: Path,
    references: Path,
    corpus: Path,
    diversity: tuple[float, ...] = (DIVERSITY,),
    judged: bool = True,
    out: Path | None = None,
):
    """Each way's scores, and their paired differences from words at the first diversity."""
    drawn = {each["image"]: each for each in lines(pools)}
    chances = {
        (image, WORDING.write(WORDING.read(text))): verdict[0]
        for image, pool in drawn.items()
        for text, verdict in pool["verdicts"].items()
    }
    written = [Draft(name, lambda i=name: i, samples=samples_of(p)) for name, p in drawn.items()]
    unset = Recipe(judge=Remembered(chances) if judged else None, wording=WORDING)
    scorer, first = varicap.Scorer(references, metrics=METRICS, corpus=corpus), None
    known = inputs.load(references, "references")
    people = {image: known.captions[known.find(image)][:5] for image in drawn}
    print("people's vendi:", round(varicap.score(people, metrics="vendi")["scores"]["vendi"], 2))
    for way, each in ((way, each) for way in WAYS for each in diversity):
        selection = Selection.of("pretrained", {"diversity": each})
        pipeline = build_pipeline(
            replace(unset, selection=selection, meaning=by_meaning(way, "auto"))
        )
        chosen = {draft.key: draft.captions for draft in pipeline(map(replace, written))}
        result = scorer.score(chosen, per_image=True)
        table = np.array(
            [[image[key] for key in METRICS] for image in result["per_image"].values()]
        )
        first = table if first is None else first
        lead = with_interval(lambda i, d=table - first: d[i, 0].mean(), np.arange(len(table)))
        scores = ", ".join(f"{key} {value:.2f}" for key, value in result["scores"].items())
        named = content_counts(chosen.values())
        print(f"{way} at {each}: {scores}, CIDEr's lead {lead}, {named:.1f} content words")
        if out:
            out.mkdir(exist_ok=True)
            (out / f"{way}-{each}.json").write_text(json.dumps(chosen))


@app.command
def strangers(captions: Path, part: Literal["tuning", "held-out"] = "held-out", most: int = 1000):
    """How often another photo's caption is chosen first, when it leads a photo's own.

    Every second photo is for tuning. A few photos are tried with several strangers each.
    """
    own = list(inputs.load(captions, "captions").captions.values())[part != "tuning" :: 2][:most]
    chance = random.Random(0)
    others = [[j for j in range(len(own)) if j != i] for i in range(len(own))]
    each = min(len(own) - 1, max(1, most // len(own)))
    pairs = [(i, j) for i in range(len(own)) for j in chance.sample(others[i], each)]
    for way in WAYS:
        first = 0
        for turn in range(each):  # so that no caption is counted many times in the frequencies
            given = {str(i): [own[j][0], *own[i]] for i, j in pairs[turn::each]}
            chosen = varicap.select(given, min(5, 1 + len(own[0])), compare=way)
            first += sum(result["captions"][0] == given[result["image"]][0] for result in chosen)
        print(f"{way}: {100 * first / len(pairs):.1f}% of {len(pairs):,}, on {len(own):,} photos")


if __name__ == "__main__":
    app()
