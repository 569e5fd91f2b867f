"""Caption sets beside people's on the same images, with paired 95% intervals.

python benchmarks/against_people.py SETS... --references FILE [--split test] [--corpus FILE]
    [--objects FILE --synonyms FILE]

Both are scored against all the references but one, which is left out in turn. Several files are
seeds of one system, and are averaged image by image.
"""

from pathlib import Path

import numpy as np
from cyclopts import App

import varicap
from varicap.captions import inputs
from varicap.scoring.metrics.content import content_words
from varicap.text.tokenizer import tokenize

METRICS = ["cider", "self_cider", "meteor", "spice_approx_precision"]


def content_counts(sets):
    return np.mean([len(content_words(tokenize(" . ".join(each)))) for each in sets])


def main(
    *sets: Path,
    references: Path,
    split: str | None = None,
    corpus: Path | None = None,
    objects: Path | None = None,
    synonyms: Path | None = None,
):
    known = inputs.load(references, "references", split=split)
    systems = [known.match(inputs.load(path, "candidates")) for path in sets]
    people = [
        {"image_id": image.id, "file_name": image.file_name, "captions": known.captions[image.id]}
        for image in known.named(systems[0])
    ]
    metrics = METRICS + (["chair_s", "chair_i"] if objects else [])
    options = {"corpus": corpus, "objects": objects, "synonyms": synonyms, "per_image": True}
    human = varicap.score(references=people, human=True, metrics=metrics, **options)
    seeds = [varicap.score(s, people, human=True, metrics=metrics, **options) for s in systems]
    recalls = [varicap.score(s, people, metrics="content_recall")["scores"] for s in systems]

    random = np.random.default_rng(0)
    for key in metrics:
        images = [image for image, scores in human["per_image"].items() if key in scores]
        leads = np.array(
            [
                np.mean([seed["per_image"][image][key] for seed in seeds])
                - human["per_image"][image][key]
                for image in images
            ]
        )
        low, high = np.percentile(random.choice(leads, (10_000, len(leads))).mean(1), [2.5, 97.5])
        each = [seed["scores"][key] for seed in seeds]
        print(
            f"{key}: {np.mean(each):.1f} {np.round(each, 1)}, people {human['scores'][key]:.1f}; "
            f"mean lead on {len(images)} images {leads.mean():+.1f} ({low:+.1f} to {high:+.1f})"
        )
    print(f"content_recall: {np.mean([each['content_recall'] for each in recalls]):.1f}")
    ours = content_counts(each for system in systems for each in system.values())
    print(
        f"content words in a set: {ours:.1f}, people "
        f"{content_counts(p['captions'] for p in people):.1f}"
    )


if __name__ == "__main__":
    App(default_command=main)()
