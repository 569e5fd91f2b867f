"""The default judge: its fitted numbers, what it does to chosen sets, and people's labels.

python benchmarks/truth.py fit POOLS PHOTOS CACHE [--precision NAME]
python benchmarks/truth.py sets POOLS PHOTOS CACHE REFERENCES [--corpus FILE] [--precision NAME]
python benchmarks/truth.py reading LABELS [--against SOURCE]
python benchmarks/truth.py entailment SENTENCES PHOTOS [--judge NAME]
python benchmarks/truth.py pairs PAIRS PHOTOS [--judge NAME]

All are JSON Lines with an `image` on each line. POOLS has `samples`, each with a `caption`, a
`log_probability` and `complete`, and `labels`, each with a `caption`, `by` (model or people) and
`false` (the wrong words, or null). LABELS has `labels` alone, whose `by` names any source of
captions. SENTENCES has a `sentence` and its `label`, and PAIRS a `true_caption` and a
`false_caption`. CACHE is a folder for the judge's answers.
"""

import json
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from cyclopts import App

import varicap
from varicap.core.fitted import FITTED
from varicap.judges.questions import Evidence
from varicap.judges.table import load_judge
from varicap.photos.decoding import load_photo
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import Judge
from varicap.pipeline.presets import DEFAULT_MODEL, DIVERSITY, Selection
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.pipeline.selection.candidates import usable
from varicap.scoring.metrics.content import content_words
from varicap.text.caption import Caption, Samples, Verdict
from varicap.text.tokenizer import tokenize

FOLDS = 8
CALIBRATIONS = FITTED["models"][DEFAULT_MODEL]["calibrations"]
UNCHECKED_HUMAN, CHECKED_HUMAN = (each["diversity"] for each in CALIBRATIONS[:2])
app = App()
default_judge = cache(lambda precision: load_judge(None, "auto", precision=precision))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def auroc(scores, true):
    falses, trues = np.sort(scores[~true]), scores[true]
    beaten = np.searchsorted(falses, trues, "left") + np.searchsorted(falses, trues, "right")
    return 50 * beaten.mean() / len(falses)


def with_interval(measure, images):
    """`measure` of all rows, and its 95% interval over resampled images."""
    groups = [np.flatnonzero(images == each) for each in np.unique(images)]
    draws = np.random.default_rng(0).integers(len(groups), size=(1000, len(groups)))
    values = [measure(np.concatenate([groups[i] for i in draw])) for draw in draws]
    low, high = np.percentile(values, [2.5, 97.5])
    return f"{measure(np.arange(len(images))):.1f} ({low:.1f} to {high:.1f})"


def logistic_weights(signals, true):
    weights = np.zeros(signals.shape[1])
    for _ in range(25):  # Newton's method
        chances = 1 / (1 + np.exp(-signals @ weights))
        curvature = signals.T * (chances * (1 - chances)) @ signals
        weights += np.linalg.solve(curvature, signals.T @ (true - chances))
    return weights


def evidence_of(pool, photos, folder, precision):
    path = folder / f"{pool['image']}-{precision}.json"
    if not path.exists():
        captions = [each["caption"] for each in pool["labels"]]
        judge = default_judge(precision)
        found = judge.evidence(*judge.look([load_photo(photos / pool["image"])]), captions)
        folder.mkdir(exist_ok=True)
        path.write_text(json.dumps(dict(zip(captions, found, strict=True))))
    return {caption: Evidence(*each) for caption, each in json.loads(path.read_text()).items()}


class Labelled:
    """Every labelled caption, with its chance under weights that were fitted on other photos."""

    def __init__(self, pools, photos, folder, precision):
        found = [evidence_of(pool, photos, folder, precision) for pool in pools]
        self.labels = [(i, label) for i, pool in enumerate(pools) for label in pool["labels"]]
        self.evidence = [found[i][label["caption"]] for i, label in self.labels]
        self.images = np.array([i for i, _ in self.labels])
        self.true = np.array([not label["false"] for _, label in self.labels])
        self.signals = np.array([each.signals for each in self.evidence])
        self.chances = np.zeros(len(self.true))
        for fold in range(FOLDS):
            held = self.images % FOLDS == fold
            weights = logistic_weights(self.signals[~held], self.true[~held])
            self.chances[held] = 1 / (1 + np.exp(-self.signals[held] @ weights))


@app.command
def fit(pools: Path, photos: Path, cache: Path, precision: str = "float32"):
    """The weights, and how well those fitted on other photos tell false captions from true."""
    data = Labelled(lines(pools), photos, cache, precision)
    true, chances = data.true, data.chances
    print("weights:", logistic_weights(data.signals, true).round(2))
    verdicts = list(map(default_judge(precision).verdict, data.evidence))
    shipped = np.array([each.truth for each in verdicts])
    by_model = np.array([label["by"] == "model" for _, label in data.labels])
    for name, scores in {"cross-validated": chances, "as shipped": shipped}.items():
        for whose, rows in {"the model's": by_model, "with people's": by_model | True}.items():
            own, right = scores[rows], true[rows]
            area = with_interval(lambda i, s=own, t=right: auroc(s[i], t[i]), data.images[rows])
            print(f"AUROC, {name}, {whose} ({rows.sum():,} captions): {area}")
    for middle in (0.2, 0.4, 0.6, 0.8, 0.9):
        near = abs(chances - middle) < 0.05
        print(f"rated near {middle}: {near.sum()} captions, {true[near].mean():.0%} true")
    wrong = [tokenize(label["false"] or "") for _, label in data.labels]
    hits = [[w.lower() in own for w in v.doubts] for v, own in zip(verdicts, wrong, strict=True)]
    print(f"doubted words that are wrong: {np.mean([hit for each in hits for hit in each]):.0%}")
    print(
        f"false captions with a wrong word doubted: {np.mean([*map(any, hits)], where=~true):.0%}"
    )
    print(f"true captions with a doubt: {np.mean([*map(bool, hits)], where=true):.0%}")


class Remembered(Judge):
    def __init__(self, chances):
        self._chances = chances

    def check(self, views, sentences):
        pairs = zip(views, sentences, strict=True)
        return [[Verdict(self._chances[photo, each]) for each in own] for photo, own in pairs]


def chosen_sets(pools, diversity, judge):
    def draft(number):
        pseudo_references = [
            Caption(s["caption"], tokenize(s["caption"]), s["log_probability"], s["complete"])
            for s in pools[number]["samples"]
        ]
        return Draft(
            number, lambda: number, samples=Samples(usable(pseudo_references), pseudo_references)
        )

    recipe = Recipe(judge=judge, selection=Selection.of("pretrained", {"diversity": diversity}))
    return [each.captions for each in build_pipeline(recipe)(map(draft, range(len(pools))))]


@app.command
def sets(
    pools: Path,
    photos: Path,
    cache: Path,
    references: Path,
    corpus: Path | None = None,
    unchecked: tuple[float, ...] = (DIVERSITY, UNCHECKED_HUMAN),
    checked: tuple[float, ...] = (DIVERSITY, CHECKED_HUMAN),
    precision: str = "auto",
):
    """Sets at these diversities, without a judge and with the cross-validated one."""
    drawn = lines(pools)
    data = Labelled(drawn, photos, cache, precision)
    keys = [(i, label["caption"]) for i, label in data.labels]
    judge = Remembered(dict(zip(keys, data.chances, strict=True)))
    true = dict(zip(keys, data.true, strict=True))
    scorer = varicap.Scorer(references, metrics="cider,self_cider", corpus=corpus or references)
    for name, used, diversities in [("unchecked", None, unchecked), ("checked", judge, checked)]:
        for diversity in diversities:
            chosen = chosen_sets(drawn, diversity, used)
            false = np.array([[not true[i, c] for c in each] for i, each in enumerate(chosen)])
            share = with_interval(lambda i, f=false: 100 * f[i].mean(), np.arange(len(false)))
            named = dict(zip((pool["image"] for pool in drawn), chosen, strict=True))
            scores = scorer.score(named)["scores"]
            words = np.mean([len(content_words(tokenize(" . ".join(each)))) for each in chosen])
            print(
                f"{name} at {diversity}: {share}% false, CIDEr {scores['cider']:.1f}, self-CIDEr "
                f"{scores['self_cider']:.1f}, {words:.1f} content words"
            )


@app.command
def reading(labels: Path, against: str | None = None):
    """Each source's share of false captions, and how far that is above one source's."""
    shares = defaultdict(list)  # by source, of each image
    for line in lines(labels):
        for source in dict.fromkeys(each["by"] for each in line["labels"]):
            own = [bool(each["false"]) for each in line["labels"] if each["by"] == source]
            shares[source].append(100 * np.mean(own))
    for source, own in shares.items():
        values = np.subtract(own, shares[against] if against else 0)
        print(source, with_interval(lambda i, v=values: v[i].mean(), np.arange(len(values))))


def unrounded_truth(rows, fields, photos, judge):
    """[rows, fields]. SigLIP's chances are too small for the three digits that `check` gives."""
    loaded, captions, truth = load_judge(judge, "auto"), defaultdict(list), {}
    for row in rows:
        captions[row["image"]] += [row[field] for field in fields]
    for image, own in captions.items():
        (verdicts,) = loaded.check(loaded.look([load_photo(photos / image)]), [own])
        truth |= {(image, text): each.truth for text, each in zip(own, verdicts, strict=True)}
    return np.array([[truth[row["image"], row[field]] for field in fields] for row in rows])


@app.command
def entailment(sentences: Path, photos: Path, judge: str | None = None):
    """AUROC for the sentences that a photo entails against those that it contradicts."""
    rows = [each for each in lines(sentences) if each["label"] != "neutral"]
    truth = unrounded_truth(rows, ["sentence"], photos, judge)[:, 0]
    true = np.array([each["label"] == "entailment" for each in rows])
    images = np.array([each["image"] for each in rows])
    print(f"{len(rows):,} sentences: {with_interval(lambda i: auroc(truth[i], true[i]), images)}")


@app.command
def pairs(pairs: Path, photos: Path, judge: str | None = None):
    """The share of pairs whose true caption is rated above the false one."""
    rows = lines(pairs)
    right = np.greater(*unrounded_truth(rows, ["true_caption", "false_caption"], photos, judge).T)
    images = np.array([each["image"] for each in rows])
    print(f"{len(rows):,} pairs: {with_interval(lambda i: 100 * right[i].mean(), images)}% right")


if __name__ == "__main__":
    app()
