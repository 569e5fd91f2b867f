"""How often sets keep their context's names, and have the lengths that were asked for.

python benchmarks/context.py shuffle TEXTS.json OUT.json
python benchmarks/context.py names SETS.jsonl TEXTS.json
python benchmarks/context.py lengths SETS.jsonl short,medium,long

`shuffle` gives each image another's text. SETS.jsonl is from `varicap caption`, with five captions
asked for. true_content.py tells how often they are false.
"""

import json
import random
import re
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from by_image import lines, with_interval
from cyclopts import App

from varicap.pipeline.checkable import names_in
from varicap.pipeline.context import Context
from varicap.pipeline.lengths import ASPECTS, LONG, parse

app = App()


def percent(values):
    values = 100 * np.array(values, float)
    return with_interval(lambda rows: values[rows].mean(), np.arange(len(values)))


@app.command
def shuffle(texts: Path, out: Path):
    own = json.loads(texts.read_text())
    order = random.Random(0).sample(sorted(own), len(own))
    out.write_text(json.dumps({image: own[order[at - 1]] for at, image in enumerate(order)}))


@app.command
def names(sets: Path, texts: Path):
    own, used = json.loads(texts.read_text()), []
    for row in lines(sets):
        if named := names_in(text := own[Path(row["image"]).name]):
            context = Context.of([text])
            words = {word for word in context.names if any(word in each for each in named)}
            is_named = context._replace(names=words).is_named_in
            bare = (re.sub(r" \([^()]*\)\.$", "", each) for each in row["captions"])
            used.append([any(map(is_named, each)) for each in (row["captions"], bare)])
    anywhere, within = map(percent, zip(*used, strict=True))
    print(f"{anywhere} % of {len(used)} sets whose text has a name use one")
    print(f"{within} % do so without the brackets at a caption's end")


@app.command
def lengths(sets: Path, asked: str):
    """A caption that a set lacks counts as one of the wrong length."""
    wanted, rows = Counter(islice(cycle(parse(asked)), 5)), [r["captions"] for r in lines(sets)]
    right = {k: [min(n, sum(map(k.fits, row))) / n for row in rows] for k, n in wanted.items()}
    for length, shares in right.items():
        print(f"{length.name}: {percent(shares)} %")
    print(f"all: {percent(np.average([*right.values()], 0, [*wanted.values()]))} %")
    long = [each for row in rows for each in row if LONG.fits(each)]
    for opening, words in ASPECTS.items() if long else ():
        share = percent([bool(words.search(each)) for each in long])
        print(f"long ones with words for '{opening}': {share} %")


if __name__ == "__main__":
    app()
