"""A model's chosen sets, beside five plain samples from transformers' `generate`.

python benchmarks/pretrained.py sets REFERENCES PHOTOS OUT [--corpus FILE] [--side NAME]...
python benchmarks/pretrained.py command [--repeats N] -- ARGUMENTS OF varicap caption

The sides are generate, unchecked, default, exact and exact-unchecked. OUT is a folder for each
side's captions and times, and what it has already is not done again.
"""

import json
import statistics
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import transformers
from cyclopts import App
from measure import median_seconds, run
from torch.utils.flop_counter import FlopCounterMode

import varicap
from varicap.captions import inputs
from varicap.datasets.batches import chunks
from varicap.models.pretrained.captioner import ONE_SENTENCE
from varicap.models.pretrained.int8 import Int8Linear, round_layer
from varicap.models.pretrained.loading import find_family
from varicap.photos.decoding import load_photo
from varicap.pipeline.presets import DEFAULT_COUNT, DEFAULT_MODEL

LOADING = {
    "unchecked": {"judge": "none"},
    "default": {},
    "exact": {"precision": "float32"},
    "exact-unchecked": {"precision": "float32", "judge": "none"},
}
PHOTOS_A_TURN = 24  # the sides take turns, so that drift hits all alike
app = App()


def generating():
    prompt = find_family(DEFAULT_MODEL).prompt
    processor = transformers.AutoProcessor.from_pretrained(DEFAULT_MODEL)
    network = transformers.AutoModelForImageTextToText.from_pretrained(DEFAULT_MODEL)

    def samples(photo):
        tokens = network.generate(
            **processor(text=prompt, images=[load_photo(photo)], return_tensors="pt"),
            do_sample=True,
            num_return_sequences=DEFAULT_COUNT,
            max_new_tokens=ONE_SENTENCE,
        )
        texts = processor.batch_decode(tokens, skip_special_tokens=True)
        return {"image": str(photo), "captions": [each.removeprefix(prompt) for each in texts]}

    def caption(photos, seed):
        torch.manual_seed(seed)
        return list(map(samples, photos))

    return caption


@cache
def captioner(side, model):
    if side == "generate":
        return generating()
    return varicap.load(model, **LOADING[side]).caption


def operations(work):
    """Of its matrix products: those on floats, and those on 8-bit integers."""
    whole = 0

    def count(layer, given, result):
        nonlocal whole
        whole += isinstance(layer, Int8Linear) and 2 * given[0].numel() * result.shape[-1]

    def attention(queries, keys, *_, **__):
        return 4 * queries.numel() * keys[-2]

    formulas = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
    with (
        FlopCounterMode(display=False, custom_mapping=formulas) as floats,
        torch.nn.modules.module.register_module_forward_hook(count),
    ):
        work()
    return np.array([floats.get_total_flops(), whole])


@cache
@torch.no_grad()
def best_rates():
    """Operations a second in one large product, of each kind."""
    rows, layer = torch.rand(2048, 2048), torch.nn.Linear(2048, 2048)
    kinds = {"floats": layer, "integers": Int8Linear(round_layer(layer))._sums}
    seconds = median_seconds({name: partial(f, rows.round()) for name, f in kinds.items()}, 9)
    return 2 * 2048**3 / np.array(list(seconds.values()))


def measure(sides, model, photos, seed, out):
    done = {side: {"seconds": 0.0, "sets": []} for side in sides}
    for side in sides:  # which is the warm-up, too
        counted = operations(partial(captioner(side, model), photos[:4], seed=seed)) / 4
        done[side]["floor"] = float((counted / best_rates()).sum())
    for turn in chunks(photos, PHOTOS_A_TURN):
        for side in sides:
            started = time.perf_counter()
            done[side]["sets"] += captioner(side, model)(list(turn), seed=seed)
            done[side]["seconds"] += (time.perf_counter() - started) / len(photos)
    for side in sides:
        (out / f"{side}-{seed}.json").write_text(json.dumps(done[side]))


@app.command
def sets(
    references: Path,
    photos: Path,
    out: Path,
    *,
    split: str = "test",
    corpus: Path | None = None,
    side: tuple[str, ...] = ("generate", "unchecked", "default"),
    seeds: int = 1,
    model: str | None = None,
    max_images: int | None = None,
):
    """Each side's time and scores, beside the first side's. The floor is its products' time."""
    names = list(inputs.load(references, "references", split=split).file_names.values())
    out.mkdir(exist_ok=True)
    for seed in range(seeds):
        if missing := [each for each in side if not (out / f"{each}-{seed}.json").exists()]:
            measure(missing, model, [photos / name for name in names[:max_images]], seed, out)

    metrics, first = ["cider", "self_cider"], None
    score = partial(varicap.score, split=split, corpus=corpus, metrics=metrics, per_image=True)
    for name in side:
        runs = [json.loads((out / f"{name}-{seed}.json").read_text()) for seed in range(seeds)]
        seconds, floor = (np.mean([each[key] for each in runs]) for key in ("seconds", "floor"))
        images = [score(each["sets"], references)["per_image"].values() for each in runs]
        scores = np.mean([[[one[key] for key in metrics] for one in each] for each in images], 0)
        first = first or (seconds, scores)
        print(f"{name}: {seconds:.2f} s a photo, x {seconds / first[0]:.2f}, floor {floor:.2f} s")
        for key, own, leads in zip(metrics, scores.T, (scores - first[1]).T, strict=True):
            means = np.random.default_rng(0).choice(leads, (10_000, len(leads))).mean(1)
            low, high = np.percentile(means, [2.5, 97.5])
            print(f"  {key} {own.mean():.1f}, lead {leads.mean():+.1f} ({low:+.1f} to {high:+.1f})")


@app.command
def command(*arguments: str, repeats: int = 5):
    """The median time and the most memory of `varicap caption`, from the shell."""
    runs = [run([sys.executable, "-m", "varicap", "caption", *arguments]) for _ in range(repeats)]
    seconds, megabytes, _ = zip(*runs, strict=True)
    print(f"{statistics.median(seconds):.1f} s, {max(megabytes):,.0f} MB")


if __name__ == "__main__":
    app()
