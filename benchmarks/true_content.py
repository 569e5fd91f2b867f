"""The yardstick for caption sets: how often they are false, and how much they truly say.

python benchmarks/true_content.py draw STUDY SYSTEM [--program PATH] -- PHOTOS... [OPTIONS]
python benchmarks/true_content.py pack STUDY PHOTOS... [--people FILE]... [--packs N]
python benchmarks/true_content.py verify READING
python benchmarks/true_content.py report STUDY [--against SYSTEM] [--only PATTERN]

STUDY is a folder. `draw` runs `varicap caption` into STUDY/sets/SYSTEM.jsonl. `pack` shuffles
the captions of all systems with people's, and writes those that nobody has read yet to
STUDY/packs/N.txt, with instructions. A reader, who sees nothing else of the study, answers in
N.jsonl beside it, which `verify` checks. A file of people's has a line for each `image`, with any
`captions`, and any `facts`, which are questions that a full description would answer. Systems
named "NAME, seed N" are reported as one.
"""

import json
import random
import re
import subprocess
import sys
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from by_image import lines, with_interval
from cyclopts import App, Parameter

from varicap.photos.decoding import load_photo
from varicap.scoring.metrics.content import informative_words, true_content
from varicap.text.tokenizer import tokenize

INSTRUCTIONS = """\
Look at each photo, and read each of its captions on its own. People and programs wrote them.

A caption is false if a careful person looking at the photo would say "no, that's wrong". It names
an object, person, animal, colour, garment, number, sex, action, relation, position, kind of place
or written text that the photo contradicts or plainly doesn't show, or it is nonsense or has a
non-word. It is not false for being vague, incomplete or clumsy, for a fair near-synonym, or for a
reasonable reading of what can't be told for sure.

Answer in {answers}, with one line of JSON for each photo:

{{"image": "a.jpg", "false": {{"1": [], "2": ["red", "two cats"]}}, "facts": {{"1": [3, 7]}}}}

"false" has every caption's number, with each of its wrong parts, copied exactly and as short as
can be. A true caption has none. Where a photo has facts, "facts" gives for each true caption the
numbers of the questions to which that caption alone makes the answer yes. Synonyms count.
"""
PEOPLE = "people"
app = App()


class Label(NamedTuple):
    wrong: list[str]
    facts: list[int]


def systems_of(study):
    return {
        path.stem: {Path(row["image"]).name: row["captions"] for row in lines(path)}
        for path in sorted(study.glob("sets/*.jsonl"))
    }


def labels_in(reading):
    """Return a reading's labels by image and caption, or stop at what it has left out."""
    asked = json.loads(reading.with_suffix(".key").read_text())
    answers, labels = {row["image"]: row for row in lines(reading)}, {}
    for image, captions in asked.items():
        answer = answers.get(image, {"false": {}})
        for number, caption in enumerate(captions, 1):
            wrong = answer["false"].get(str(number))
            if wrong is None or any(part.lower() not in caption.lower() for part in wrong):
                sys.exit(f"{reading}: {image} {number} has no label, or words that it lacks.")
            labels[image, caption] = Label(wrong, answer.get("facts", {}).get(str(number), []))
    return labels


def labels_of(study):
    return {k: v for path in study.glob("packs/*.jsonl") for k, v in labels_in(path).items()}


@app.command
def draw(
    study: Path,
    system: str,
    *arguments: Annotated[str, Parameter(allow_leading_hyphen=True)],
    program: str = "varicap",
):
    """Caption photos. Another release's `program` gives that release's sets."""
    (study / "sets").mkdir(parents=True, exist_ok=True)
    out = study / "sets" / f"{system}.jsonl"
    subprocess.run([program, "caption", *arguments, "--out", out], check=True)


@app.command
def pack(study: Path, *photos: Path, people: tuple[Path, ...] = (), packs: int = 8):
    """Write the captions that have no label yet for a blind reading. PHOTOS are folders."""
    known = {row["image"]: row for path in people for row in lines(path)}
    images = sorted({image for sets in systems_of(study).values() for image in sets})
    if theirs := [known[i] for i in images if known.get(i, {}).get("captions")]:
        rows = (json.dumps({key: row[key] for key in ("image", "captions")}) for row in theirs)
        (study / "sets" / f"{PEOPLE}.jsonl").write_text("\n".join(rows))
    systems, labels, unread = systems_of(study), labels_of(study), {}
    for image in images:
        every = {each for sets in systems.values() for each in sets.get(image, ())}
        if captions := sorted(each for each in every if (image, each) not in labels):
            unread[image] = random.Random(image).sample(captions, len(captions))
    (study / "packs").mkdir(exist_ok=True)
    first = 1 + len([*study.glob("packs/*.key")])
    for index in range(min(packs, len(unread))):
        path = study.resolve() / "packs" / f"{first + index}.txt"
        own = dict([*unread.items()][index::packs])
        text = [INSTRUCTIONS.format(answers=path.with_suffix(".jsonl"))]
        for image, captions in own.items():
            photo = next(folder / image for folder in photos if (folder / image).exists())
            copy = path.with_name(f"{image}.png")  # upright, as the models see it
            load_photo(photo).save(copy, compress_level=1)
            text.append(f"\n# {image}, shown in {copy}")
            text += [f"{n}. {' '.join(each.split())}" for n, each in enumerate(captions, 1)]
            facts = known.get(image, {}).get("facts", ())
            text += [f"fact {n}: {each}" for n, each in enumerate(facts, 1)]
        path.write_text("\n".join(text))
        path.with_suffix(".key").write_text(json.dumps(own))
        print(path)


@app.command
def verify(reading: Path):
    """Check that a reading labels every caption of its pack."""
    print(f"{len(labels_in(reading))} captions are labelled.")


def measures(captions, labels, has_facts):
    """Return each measure of one set as a numerator and a denominator."""
    words, true = [tokenize(each) for each in captions], [not each.wrong for each in labels]
    facts = {fact for each in labels if not each.wrong for fact in each.facts}
    stubs = sum(len(each) < 4 or not informative_words(each) for each in words)
    return {
        "false, %": (100 * true.count(False), len(true)),
        "true words": (true_content(words, true), 1),
        "facts": (len(facts), has_facts),
        "length": (sum(map(len, words)), len(words)),
        "short sets, %": (100 * (len(words) < 5), 1),
        "stubs, %": (100 * stubs, len(words)),
    }


def ratio(pairs, rows=slice(None)):
    numerator, denominator = np.array(pairs, float)[rows].sum(0)
    return numerator / (denominator or 1)


def formatted(own, other=None):
    """Format a measure, or its lead over another's, with its interval."""
    return with_interval(
        lambda rows: ratio(own, rows) - (ratio(other, rows) if other else 0), np.arange(len(own))
    )


def measured(study, only):
    """Return the measures by system and image, summed over a system's seeds."""
    labels, found = labels_of(study), defaultdict(lambda: defaultdict(lambda: defaultdict(int)))
    with_facts = {image for (image, _), label in labels.items() if label.facts}
    for name, sets in systems_of(study).items():
        system = re.sub(r", seed \d+$", "", name)
        for image, captions in sets.items():
            if fnmatch(image, only) and (system != PEOPLE or len(captions) > 3):
                own = [labels[image, each] for each in captions]
                for measure, pair in measures(captions, own, image in with_facts).items():
                    found[system][image][measure] += np.array(pair, float)
    return found


@app.command
def report(study: Path, against: str | None = None, only: str = "*"):
    """Print each system's measures, and its lead over one system on the images of both."""
    found = measured(study, only)
    for system, own in found.items():
        print(f"{system}, on {len(own)} images")
        other = found.get(against, {}) if system != against else {}
        shared = [image for image in own if image in other]
        for name in next(iter(own.values())):
            line = f"  {name}: {formatted([each[name] for each in own.values()])}"
            if shared:
                pairs = ([side[image][name] for image in shared] for side in (own, other))
                line += f"; over {against} {formatted(*pairs)}"
            print(line)


if __name__ == "__main__":
    app()
