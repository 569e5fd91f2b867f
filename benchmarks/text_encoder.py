"""What each kind of caption teaches a small contrastive text encoder.

python benchmarks/text_encoder.py photos FLICKR8K OUT
python benchmarks/text_encoder.py compare FLICKR8K FEATURES KIND... [--split dev]

`photos` copies Flickr8k's first 1,500 training photos, to be captioned. A KIND is `people`, a
caption file of those photos, or either with `:N` for each photo's first N captions. FEATURES has an
`.npz` for each of Flickr8k's photos, whose `feat` begins with a frozen image encoder's pooled
vector.

The encoder learns from nothing, with equal steps for every kind, on one of a photo's captions at a
time. It then looks for the split's 1,000 photos by people's captions. Every kind is compared with
the first one and with people's five. Choose a recipe on `dev`, and report `test`.

The comparison that counts is the default set against five of BLIP's samples at temperature 0.8.
"""

import shutil
from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from cyclopts import App
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from varicap.captions.readers.detect import read_captions
from varicap.text.tokenizer import tokenize

PHOTOS, SEEDS = 1500, 5
# These were chosen with people's captions on `dev`, before any model's had been written.
STEPS, BATCH, WIDTH, LEARNING_RATE, TEMPERATURE, WORD_DROPOUT = 1000, 256, 256, 5e-4, 0.05, 0.4

app = App()


class TextEncoder(nn.Module):
    def __init__(self, words, out):
        super().__init__()
        self.words = nn.EmbeddingBag(words + 1, WIDTH, mode="sum", padding_idx=0)
        nn.init.normal_(self.words.weight, std=0.02)
        self.hidden = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())
        self.out = nn.Linear(WIDTH, out, bias=False)

    def forward(self, tokens):
        summed = self.words(tokens)
        return normalize(self.out(summed + self.hidden(summed)))


def names(flickr8k, split):
    return (flickr8k / f"Flickr_8k.{split}Images.txt").read_text().split()


def training_photos(flickr8k):
    return names(flickr8k, "train")[:PHOTOS]


def words_by_photo(file):
    images = read_captions(file).images
    return {Path(each.id).name: list(map(tokenize, each.captions)) for each in images}


def vectors(features, photos):
    pooled = [np.load(features / f"{Path(name).stem}.npz")["feat"][0] for name in photos]
    return normalize(torch.tensor(np.array(pooled, np.float32)))


def padded(captions, vocabulary):
    rows = [torch.tensor([0, *(vocabulary.get(word, 0) for word in each)]) for each in captions]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


def trained(sets, photos, seed):
    """Return a function from captions to vectors. A photo without captions teaches nothing."""
    torch.manual_seed(seed)
    captions = [caption for own in sets for caption in own]
    seen = Counter(word for caption in captions for word in caption)
    vocabulary = {word: number for number, word in enumerate(sorted(seen), 1)}
    tokens, sizes = padded(captions, vocabulary), torch.tensor(list(map(len, sets)))
    starts, captioned = sizes.cumsum(0) - sizes, sizes.nonzero()[:, 0]
    encoder = TextEncoder(len(vocabulary), photos.shape[1])
    optimiser = torch.optim.AdamW(encoder.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for _ in range(STEPS):
        batch = captioned[torch.randperm(len(captioned))[:BATCH]]
        texts = tokens[starts[batch] + (torch.rand(BATCH) * sizes[batch]).long()]
        texts = texts * (torch.rand(texts.shape) > WORD_DROPOUT)
        logits, own = encoder(texts) @ photos[batch].T / TEMPERATURE, torch.arange(BATCH)
        optimiser.zero_grad()
        (cross_entropy(logits, own) + cross_entropy(logits.T, own)).backward()
        optimiser.step()
        schedule.step()
    return lambda queries: encoder(padded(queries, vocabulary)).detach()


def recalls(sets, photos, queries, sought):
    """Return, by seed and sought photo, the share of its queries that rank it first."""
    owners = np.repeat(np.arange(len(queries)), list(map(len, queries)))
    found = []
    for seed in range(SEEDS):
        texts = trained(sets, photos, seed)([query for own in queries for query in own])
        hits = (texts @ sought.T).argmax(1).numpy() == owners
        found.append(100 * np.bincount(owners, hits) / np.bincount(owners))
    return np.array(found)


def gain(ours, theirs):
    """The difference in R@1, and its 95% interval over resampled seeds and photos."""
    chance, difference = np.random.default_rng(0), ours - theirs
    draws = [
        difference[np.ix_(*(chance.integers(size, size=size) for size in difference.shape))].mean()
        for _ in range(2000)
    ]
    low, high = np.percentile(draws, [2.5, 97.5])
    return f"{difference.mean():+.1f} ({low:+.1f} to {high:+.1f})"


@app.command
def photos(flickr8k: Path, out: Path):
    out.mkdir(parents=True)
    for name in training_photos(flickr8k):
        shutil.copy(flickr8k / "images" / name, out)


@app.command
def compare(flickr8k: Path, features: Path, *kinds: str, split: Literal["dev", "test"] = "test"):
    people = words_by_photo(flickr8k / "Flickr8k.token.txt")
    learnt, asked = training_photos(flickr8k), names(flickr8k, split)
    known, sought = vectors(features, learnt), vectors(features, asked)
    known, sought = (normalize(each - known.mean(0)) for each in (known, sought))

    def measured(kind):
        file, _, first = kind.partition(":")
        given = people if file == "people" else words_by_photo(Path(file))
        sets = [given[name][: int(first) if first else None] for name in learnt]
        return np.mean(list(map(len, sets))), recalls(
            sets, known, [*map(people.get, asked)], sought
        )

    results = {"people": measured("people")}
    print(f"| Kind | Captions a photo | R@1 | Against {kinds[0]} | Against people's five |")
    for kind in kinds:
        size, found = results[kind] = results.get(kind) or measured(kind)
        gains = " | ".join(gain(found, results[each][1]) for each in (kinds[0], "people"))
        print(f"| {kind} | {size:.1f} | {found.mean():.1f} | {gains} |", flush=True)


if __name__ == "__main__":
    app()
