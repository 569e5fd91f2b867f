"""The default judge: fitting its head, and measuring it or another judge on labels.

python benchmarks/truth.py fit CACHE LABELS PHOTOS [LABELS PHOTOS]...
python benchmarks/truth.py labelled LABELS PHOTOS [--judge NAME] [--precision NAME]
python benchmarks/truth.py entailment SENTENCES PHOTOS [--judge NAME] [--precision NAME]
python benchmarks/truth.py pairs PAIRS PHOTOS [--judge NAME] [--precision NAME]

All are JSON Lines with an `image` on each line. LABELS has `labels`, each with a `caption`, `by`
(its source) and `false` (its wrong parts, as a text or a list). SENTENCES has a `sentence` and
its `label`, and PAIRS a `true_caption` and a `false_caption`. CACHE is a folder for the models'
states.
"""

import textwrap
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from by_image import lines, with_interval
from cyclopts import App
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from varicap.judges.claims import claims_of
from varicap.judges.questions import sigmoid
from varicap.judges.table import load_judge
from varicap.judges.word_head import verdict_of
from varicap.photos.decoding import load_photo
from varicap.text.tokenizer import tokenize

FOLDS = 4
RIDGE, WEIGHT_OF_WORDS = 0.4, 0.5
WIDTHS = (768, 960)  # of BLIP-VQA's states and SmolVLM's
LEVELS = 30  # of a weight, on either side of 0
app = App()


class Head(NamedTuple):
    weights: np.ndarray
    bias: float
    scales: list[float]  # of each model's weights
    levels: list[torch.Tensor]


def auroc(scores, true):
    falses, trues = np.sort(scores[~true]), scores[true]
    beaten = np.searchsorted(falses, trues, "left") + np.searchsorted(falses, trues, "right")
    return 50 * beaten.mean() / len(falses)


def wrong_words(label):
    false = label["false"] or []
    return {*tokenize(false if isinstance(false, str) else " ".join(false))}


def examples(labels, photos, cache, judge):
    """Yield each label of a sentence that denies nothing, with its words' states."""
    for row in lines(labels):
        path = cache / f"{row['image']}.npy"
        claims = [claims_of(each["caption"]) for each in row["labels"]]
        if not path.exists():
            views = judge.look([judge.shrink(load_photo(photos / row["image"]))])
            np.save(path, np.concatenate(judge.states(views, [claims])).astype(np.float16))
        parts = np.split(np.load(path), np.cumsum([len(each.all) for each in claims])[:-1])
        for label, own, states in zip(row["labels"], claims, parts, strict=True):
            if own.asserted and not own.denied:
                yield label | {"image": row["image"], "claims": own, "states": states}


def fitted_head(rows):
    """Return the head under which the captions' and words' labels are likeliest."""
    states = torch.tensor(np.concatenate([each["states"] for each in rows])).float()
    owners = torch.tensor([i for i, each in enumerate(rows) for _ in each["states"]])
    true = torch.tensor([not each["false"] for each in rows])
    right = [c.word.lower() not in wrong_words(each) for each in rows for c in each["claims"].all]
    right, mean = torch.tensor(right).float(), states.mean(0)
    parts = (states - mean).tensor_split(WIDTHS[:1], 1)
    spread = torch.cat([each.std().expand(each.shape[1]) for each in parts if each.numel()])
    states = (states - mean) / spread
    head = torch.zeros(len(mean) + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([head], max_iter=60, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        log_odds = states @ head[1:] + 10 * head[0]  # scaled, or the bias would converge last
        logs = torch.zeros(len(rows)).index_add(0, owners, logsigmoid(log_odds))
        of_captions = -logs.where(true, torch.log(1e-6 - torch.expm1(logs))).sum()
        of_words = binary_cross_entropy_with_logits(log_odds, right, reduction="sum")
        total = (of_captions + WEIGHT_OF_WORDS * of_words) / len(rows)
        total = total + RIDGE * head[1:].square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    parts = (head[1:].detach() / spread).tensor_split(WIDTHS[:1])
    scales = [float(f"{each.abs().max() / LEVELS:.3g}") for each in parts if len(each)]
    levels = [(each / scale).round() for each, scale in zip(parts, scales, strict=False)]
    weights = torch.cat([each * scale for each, scale in zip(levels, scales, strict=True)])
    return Head(weights.numpy(), 10 * head[0].item() - float(mean @ weights), scales, levels)


def verdicts_under(head, rows):
    chances = (sigmoid(each["states"] @ head.weights + head.bias) for each in rows)
    return [verdict_of(row["claims"], own) for row, own in zip(rows, chances, strict=True)]


def show(title, rows, verdicts):
    true, images = np.array([not r["false"] for r in rows]), np.array([r["image"] for r in rows])
    chances, sources = np.array([v.truth for v in verdicts]), np.array([r["by"] for r in rows])
    print(title)
    for name, own in {"all": true | True, **{s: sources == s for s in np.unique(sources)}}.items():
        if min(true[own].sum(), (~true[own]).sum()) >= 30:
            area = with_interval(
                lambda i, c=chances[own], t=true[own]: auroc(c[i], t[i]), images[own]
            )
            print(f"  AUROC, {name} ({own.sum():,} captions): {area}")
    for middle in (0.2, 0.4, 0.6, 0.8, 0.9):
        near = abs(chances - middle) < 0.05
        print(f"  rated near {middle}: {near.sum()} captions, {true[near].mean():.0%} true")
    pairs = zip(verdicts, map(wrong_words, rows), strict=True)
    hits = [[word.lower() in wrong for word in verdict.doubts] for verdict, wrong in pairs]
    print(f"  doubted words that are wrong: {np.mean([hit for each in hits for hit in each]):.0%}")
    print(f"  false with a wrong word doubted: {np.mean([*map(any, hits)], where=~true):.0%}")
    print(f"  true with a doubt: {np.mean([*map(bool, hits)], where=true):.0%}")


@app.command
def fit(cache: Path, *sources: Path):
    """Fit both heads, and test them on other images and on each dataset when that is left out."""
    judge = load_judge(None, "auto", precision="auto")
    cache.mkdir(exist_ok=True)
    pairs = zip(sources[::2], sources[1::2], strict=True)
    datasets = {labels: list(examples(labels, photos, cache, judge)) for labels, photos in pairs}
    for name, width in {"alone": WIDTHS[0], "both": sum(WIDTHS)}.items():
        head = tested_head(
            {
                f"{name}, {labels}": [row | {"states": row["states"][:, :width]} for row in rows]
                for labels, rows in datasets.items()
            }
        )
        texts = (textwrap.fill(" ".join(map(str, x.int().tolist())), 100) for x in head.levels)
        weights = ", ".join(f'"""\n{each}\n"""' for each in texts)
        print(f"[judges.word-head.{name}]\nbias = {head.bias:.3f}\nscales = {head.scales}")
        print(f"weights = [{weights}]")


def tested_head(datasets):
    every = [row for rows in datasets.values() for row in rows]
    fold = {image: i % FOLDS for i, image in enumerate(dict.fromkeys(r["image"] for r in every))}
    heads = [fitted_head([r for r in every if fold[r["image"]] != i]) for i in range(FOLDS)]
    for name, rows in datasets.items():
        verdicts = [verdicts_under(heads[fold[row["image"]]], [row])[0] for row in rows]
        show(f"{name}, fitted on other images", rows, verdicts)
        if others := [row for key, own in datasets.items() if key != name for row in own]:
            show(
                f"{name}, fitted on other datasets", rows, verdicts_under(fitted_head(others), rows)
            )
    return fitted_head(every)


@app.command
def labelled(labels: Path, photos: Path, judge: str | None = None, precision: str = "auto"):
    """Measure a judge as it is shipped."""
    loaded, rows, verdicts = load_judge(judge, "auto", precision=precision), [], []
    for row in lines(labels):
        rows += [label | {"image": row["image"]} for label in row["labels"]]
        captions = [label["caption"] for label in row["labels"]]
        verdicts += loaded.verdicts(row["image"], load_photo(photos / row["image"]), captions)
    show(loaded.signature, rows, verdicts)


def unrounded_truth(rows, fields, photos, judge, precision):
    """[rows, fields]. SigLIP's chances are too small for the three digits that `check` gives."""
    loaded, captions, truth = load_judge(judge, "auto", precision=precision), defaultdict(list), {}
    for row in rows:
        captions[row["image"]] += [row[field] for field in fields]
    for image, own in captions.items():
        (verdicts,) = loaded.check(loaded.look([load_photo(photos / image)]), [own])
        truth |= {(image, text): each.truth for text, each in zip(own, verdicts, strict=True)}
    return np.array([[truth[row["image"], row[field]] for field in fields] for row in rows])


@app.command
def entailment(sentences: Path, photos: Path, judge: str | None = None, precision: str = "auto"):
    """AUROC for the sentences that a photo entails against those that it contradicts."""
    rows = [each for each in lines(sentences) if each["label"] != "neutral"]
    truth = unrounded_truth(rows, ["sentence"], photos, judge, precision)[:, 0]
    true = np.array([each["label"] == "entailment" for each in rows])
    images = np.array([each["image"] for each in rows])
    print(f"{len(rows):,} sentences: {with_interval(lambda i: auroc(truth[i], true[i]), images)}")


@app.command
def pairs(pairs: Path, photos: Path, judge: str | None = None, precision: str = "auto"):
    """The share of pairs whose true caption is rated above the false one."""
    rows = lines(pairs)
    right = np.greater(
        *unrounded_truth(rows, ["true_caption", "false_caption"], photos, judge, precision).T
    )
    images = np.array([each["image"] for each in rows])
    print(f"{len(rows):,} pairs: {with_interval(lambda i: 100 * right[i].mean(), images)}% right")


if __name__ == "__main__":
    app()
