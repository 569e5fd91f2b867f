import copy

import pytest
import tiny
import torch
from torch.testing import assert_close

from varicap.data.batches import Captions
from varicap.decoding.sampling import draw, likeliest, write
from varicap.metrics.cider import score_groups
from varicap.metrics.frequencies import END
from varicap.models.table import MODELS
from varicap.objectives import partial_off_policy
from varicap.objectives.on_policy import MeanBaseline, RangeMedian
from varicap.objectives.policy_gradient import rewarded_references, rewarded_words
from varicap.objectives.table import OBJECTIVES


def objective(name, model, **options):
    kind = OBJECTIVES[name]
    options |= {"head_start": 0} if name == "adversarial" else {}
    return kind(kind.options_type(**options), model, tiny.FREQUENCIES)


def gradient(name, model, start=None, **options):
    signal = objective(name, start or model, **options)
    torch.manual_seed(0)
    return tiny.gradient(model, signal(model, tiny.batch(model)).value)


def moved(model):
    later = copy.deepcopy(model)
    for weight in later.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return later


def test_the_papers_worked_examples_of_baselines():
    rewards = torch.tensor([[1.0, 2, 3, 4, 9], [1, 6, 7, 8, 9]])
    median, mean = (rewards - each.baseline(rewards) for each in (RangeMedian, MeanBaseline))
    assert (median[0, 3], mean[0, 3]) == (-1.0, 0.25)
    assert (median[1, 4], mean[1, 4]) == (4.0, 3.5)


@pytest.mark.parametrize("model_name", MODELS)
@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_objective_gives_every_model_a_gradient(name, model_name):
    found = gradient(name, tiny.model(model_name))
    assert found.isfinite().all()
    assert found.norm() > 0


@pytest.mark.parametrize("name", MODELS)
def test_epsilon_zero_is_the_mean_baseline(name):
    model = tiny.model(name)
    expected = gradient("mean-baseline", model)
    assert gradient("partial-off-policy", model, epsilon=0).equal(expected)
    assert not gradient("partial-off-policy", model, epsilon=0.9).allclose(expected)


def test_weights_of_zero_give_the_mean_baseline_and_mixing_is_linear():
    model = tiny.model(**tiny.NO_DROPOUT)
    reinforced, likelihood = gradient("mean-baseline", model), gradient("xe", model)
    assert_close(gradient("diverse-set", model, similarity_weight=0), reinforced)
    assert_close(gradient("xe-rl", model, xe_weight=0.25), 0.25 * likelihood + 0.75 * reinforced)


def expected_off_policy_gradient(monkeypatch, model, start, noise, **options):
    """Offers the objective each caption in turn, and weighs the results by q."""
    batch = tiny.batch(model, 1)
    signal = objective(
        "partial-off-policy", start, epsilon=1, samples=1, baseline="reference", **options
    )
    captions = tiny.every_caption(model)
    total = 0
    for slot in range(captions.tokens.shape[1]):
        sample = Captions(captions.tokens[:, [slot]], captions.mask[:, [slot]], noise)
        monkeypatch.setattr(partial_off_policy, "write", lambda *_, sample=sample: sample)
        q = start.score(start.encode(batch.images), sample).exp().item()
        memory = model.encode(batch.images)
        loss = signal.policy_loss(model, memory, write(model, memory, 1, draw), batch)
        tokens = int(sample.mask.sum())  # undoes a normaliser that depends on the sample
        total += q * tokens * tiny.gradient(model, loss.value)
    return total


@pytest.mark.parametrize("name", MODELS)
def test_the_exact_ratio_is_unbiased_and_the_others_are_not(monkeypatch, name):
    start = tiny.model(name, words=["dog", "runs"], max_words=3)
    model = moved(start)
    batch, captions = tiny.batch(model, 1), tiny.every_caption(model)
    noise = model.draw_noise(1, 1, 3)
    captions = Captions(captions.tokens, captions.mask, noise.expand(*captions.tokens.shape, -1))
    _, rewards = objective("mean-baseline", model).rewards(model, captions, batch)
    expected_reward = (model.score(model.encode(batch.images), captions).exp() * rewards).sum()
    on_policy = tiny.gradient(model, -expected_reward)

    assert on_policy.norm() > 0.1
    off_policy = {
        ratio: expected_off_policy_gradient(monkeypatch, model, start, noise, ratio=ratio)
        for ratio in ("exact", "truncated", "none")
    }
    assert_close(off_policy["exact"], on_policy)
    assert not off_policy["truncated"].allclose(on_policy, atol=1e-3)
    assert not off_policy["none"].allclose(on_policy, atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_the_ratio_starts_at_one_despite_dropout_and_latents(name):
    model = tiny.model(name, dropout=0.5).train()
    signal = objective("partial-off-policy", model, epsilon=1)
    log_ratio = signal(model, tiny.batch(model)).statistics["log_ratio"]
    assert_close(log_ratio, torch.zeros(3, 5, dtype=torch.double))


def test_ratios_and_their_summary():
    log_ratio = torch.tensor([0.5, 1.0, 4.0]).log()
    model = tiny.model()
    truncated = objective("partial-off-policy", model, ratio_bound=2)
    assert truncated.importance(log_ratio).tolist() == pytest.approx([0.5, 1, 2])
    assert truncated.summarise({"log_ratio": log_ratio}) == pytest.approx(
        {"ratio_median": 1, "ratio_effective_share": 5.5**2 / 17.25 / 3}
    )


def test_sampler_and_reward_switch_separately():
    start = tiny.model()
    model = moved(start)
    ablated = {"epsilon": 1, "baseline": "mean"}
    results = {
        (sampler, reward): gradient(
            "partial-off-policy",
            model,
            start,
            off_policy_sampler=sampler,
            off_policy_reward=reward,
            **ablated,
        )
        for sampler in ("frozen", "model")
        for reward in ("max-cider", "cider")
    }
    assert_close(results["model", "cider"], gradient("mean-baseline", model))
    assert len({round(each.norm().item(), 9) for each in results.values()}) == 4


def test_baselines_of_the_two_branches():
    model = tiny.model()
    batch = tiny.batch(model, 2)
    rewards, off = torch.tensor([[1.0, 3.0], [2.0, 6.0]]), torch.tensor([False, True])

    def baseline(name):
        return objective("partial-off-policy", model, baseline=name).baseline(rewards, off, batch)

    assert baseline("mean-zero").tolist() == [[3, 1], [0, 0]]
    assert baseline("mean").tolist() == [[3, 1], [6, 2]]
    first, second = pair = rewarded_references(batch)[1]
    merged, _ = score_groups([pair], [pair], tiny.FREQUENCIES)
    left_out, _ = score_groups([[first], [second]], [[second], [first]], tiny.FREQUENCIES)
    assert baseline("reference")[1].item() == pytest.approx(merged.mean())
    assert baseline("reference-left-out")[1].item() == pytest.approx(left_out.mean())


def test_the_greedy_caption_has_no_advantage_under_scst():
    model = tiny.model()
    batch = tiny.batch(model)
    memory = model.encode(batch.images)
    greedy = write(model, memory, 2, likeliest)
    loss = objective("scst", model).policy_loss(model, memory, greedy, batch)
    assert loss.statistics["reward"].any()
    assert loss.value == 0


def test_only_a_caption_that_ends_is_rewarded_for_its_end():
    model = tiny.model(max_words=3)
    captions = Captions.encode([[["big", "dog"], ["the", "dog", "runs"]]], model.vocabulary, 3)
    assert rewarded_words(model, captions) == [[["big", "dog", END], ["the", "dog", "runs"]]]


def test_diverse_set_favours_the_sample_that_differs():
    model = tiny.model()
    batch = tiny.batch(model, 1)
    # None of these earns any CIDEr.
    samples = Captions.encode([[["cat"], ["cat"], ["sits"]]], model.vocabulary, 6)
    memory = model.encode(batch.images)
    loss = objective("diverse-set", model).policy_loss(model, memory, samples, batch)
    assert loss.statistics["similarity"].tolist() == [[0.125, 0.125, 0]]
    cat, _, sits = model.score(memory, samples)[0]
    assert_close(loss.value, -0.5 * (sits - cat) / 6)
