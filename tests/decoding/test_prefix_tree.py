from collections import Counter

import pytest
import tiny
import torch
from torch.testing import assert_close

from varicap.models.decoding.decoder import Request
from varicap.models.decoding.prefix_tree import _choose, draw_pool
from varicap.models.decoding.sampling import generate, likeliest
from varicap.models.table import MODELS


def streams(*seeds):
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    return Request(5, generators=generators)


def test_captions_are_drawn_as_often_as_the_model_says():
    model = tiny.model(words=["dog", "cat"], max_words=3)
    memory, every = model.encode(tiny.images([3])), tiny.every_caption(model)
    pool = draw_pool(model, memory, torch.ones(20_000), streams(0))
    counts = Counter(map(tuple, pool.tokens[0].tolist()))
    shares = torch.tensor([counts[tuple(each)] / 20_000 for each in every.tokens[0].tolist()])
    assert_close(shares.double(), model.score(memory, every)[0].exp(), atol=0.01, rtol=0)


@pytest.mark.parametrize("name", MODELS)
def test_each_caption_has_its_own_log_probability(name):
    model = tiny.model(name)
    memory = model.encode(tiny.images())
    pool = draw_pool(model, memory, torch.linspace(0, 2, 30), streams(0, 1, 2))
    assert_close(pool.log_probs, model.score(memory, pool))


def test_temperature_zero_is_greedy():
    model = tiny.model()
    memory = model.encode(tiny.images())
    pool = draw_pool(model, memory, torch.tensor([0.0, 1.0]), streams(0, 1, 2))
    greedy = generate(model, memory, 1, likeliest).decode(model.vocabulary)
    assert [each[:1] for each in tiny.words(pool.decode(model.vocabulary))] == tiny.words(greedy)


def test_the_model_runs_once_for_each_distinct_prefix(monkeypatch):
    model, rows = tiny.model(), []
    honest = model.step
    monkeypatch.setattr(model, "step", lambda s, x, z: rows.append(len(x)) or honest(s, x, z))
    pool = draw_pool(model, model.encode(tiny.images([3])), torch.ones(200), streams(0))
    captions = list(zip(pool.tokens[0].tolist(), pool.mask[0].tolist(), strict=True))
    assert rows == [
        len({tuple(tokens[:place]) for tokens, mask in captions if mask[place]})
        for place in range(len(rows))
    ]
    assert sum(rows) < 0.7 * pool.mask.sum()


def test_a_pool_depends_on_neither_its_batch_nor_the_memory_at_hand(monkeypatch):
    model = tiny.model()
    together = draw_pool(model, model.encode(tiny.images()), torch.ones(20), streams(7, 8, 9))
    monkeypatch.setattr(model, "most_rows", lambda _: 3)
    alone = draw_pool(model, model.encode(tiny.images([4])), torch.ones(20), streams(7))
    assert alone.tokens[0].equal(together.tokens[0])


def test_a_large_vocabulary_is_drawn_from_as_one_running_sum_would():
    torch.manual_seed(0)
    scores = (3 * torch.randn(4, 1000, dtype=torch.double)).log_softmax(-1)
    scores[:, 60:200] = -torch.inf
    rows, chances, temperatures = torch.arange(500) % 4, torch.rand(500), 0.5 + torch.rand(500)
    sums = (scores[rows] / temperatures[:, None]).softmax(-1).cumsum(-1)
    expected = torch.searchsorted(sums, (1 - chances[:, None]) * sums[:, -1:])[:, 0]
    assert _choose(scores, rows, temperatures, chances).equal(expected)
