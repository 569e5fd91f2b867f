import copy

import pytest
import tiny
import torch
from torch.testing import assert_close

from varicap import VaricapError
from varicap.datasets.batches import TokenBatch
from varicap.models.decoding.sampling import draw, generate, likeliest
from varicap.models.table import MODELS
from varicap.scoring.metrics.cider import score_groups
from varicap.scoring.metrics.frequencies import END
from varicap.training.objectives import partial_off_policy
from varicap.training.objectives.on_policy import MeanBaseline, RangeMedian
from varicap.training.objectives.table import OBJECTIVES


def objective(name, model, **options):
    kind = OBJECTIVES[name]
    options |= {"head_start": 0} if name == "adversarial" else {}
    return kind(kind.options_type.pick(options), model, tiny.FREQUENCIES)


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
        sample = TokenBatch(captions.tokens[:, [slot]], captions.mask[:, [slot]], noise)
        monkeypatch.setattr(partial_off_policy, "sample", lambda *_, sample=sample: sample)
        q = start.score(start.encode(batch.images), sample).exp().item()
        memory = model.encode(batch.images)
        loss = signal.policy_loss(model, memory, generate(model, memory, 1, draw), batch)
        tokens = int(sample.mask.sum())  # undoes a normaliser that depends on the sample
        total += q * tokens * tiny.gradient(model, loss.value)
    return total


@pytest.mark.parametrize("name", MODELS)
def test_the_exact_ratio_is_unbiased_and_the_others_are_not(monkeypatch, name):
    start = tiny.model(name, words=["dog", "runs"], max_words=3)
    model = moved(start)
    batch, captions = tiny.batch(model, 1), tiny.every_caption(model)
    noise = model.draw_noise(1, 1, 3)
    captions = TokenBatch(captions.tokens, captions.mask, noise.expand(*captions.tokens.shape, -1))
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

    def weights(**options):
        signal = objective("partial-off-policy", model, **options)
        return signal.importance(log_ratio, torch.tensor([1, 3, 2])).tolist()

    assert weights(ratio="length-normalised") == pytest.approx([0.5, 1, 2])
    assert weights(ratio="exact") == pytest.approx([0.5, 1, 4])
    assert weights(ratio="truncated", ratio_floor=0.8, ratio_bound=3) == pytest.approx([0.8, 1, 3])
    with pytest.raises(VaricapError, match='Add ratio="truncated"'):
        weights(ratio_bound=3)
    assert objective("partial-off-policy", model).summarise(
        {"log_ratio": log_ratio}
    ) == pytest.approx({"ratio_median": 1, "ratio_effective_share": 5.5**2 / 17.25 / 3})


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
    first, second = pair = [[*words, END] for words in tiny.REFERENCES[1]]
    merged, _ = score_groups([pair], [pair], tiny.FREQUENCIES)
    left_out, _ = score_groups([[first], [second]], [[second], [first]], tiny.FREQUENCIES)
    assert baseline("similarity")[1].item() == pytest.approx(merged.mean() / 10)
    assert baseline("mean-similarity").flatten().tolist() == pytest.approx(
        [3, 1, merged.mean() / 10, merged.mean() / 10]
    )
    assert baseline("reference")[1].item() == pytest.approx(merged.mean())
    assert baseline("reference-left-out")[1].item() == pytest.approx(left_out.mean())


def test_the_greedy_caption_has_no_advantage_under_scst():
    model = tiny.model()
    batch = tiny.batch(model)
    memory = model.encode(batch.images)
    greedy = generate(model, memory, 2, likeliest)
    loss = objective("scst", model).policy_loss(model, memory, greedy, batch)
    assert loss.statistics["reward"].any()
    assert loss.value == 0


def test_only_a_caption_that_ends_is_rewarded_for_its_end():
    model = tiny.model(max_words=3)
    captions = tiny.tokens([[["big", "dog"], ["the", "dog", "runs"]]], model.vocabulary, 3)
    rewards, _ = objective("scst", model).rewards(model, captions, tiny.batch(model, 1))
    references = [[*words, END] for words in tiny.REFERENCES[0]]
    written = [["big", "dog", END], ["the", "dog", "runs"]]
    expected, _ = score_groups([written], [references], tiny.FREQUENCIES)
    assert rewards[0].tolist() == pytest.approx(expected)


def test_diverse_set_favours_the_sample_that_differs():
    model = tiny.model()
    batch = tiny.batch(model, 1)
    # None of these earns any CIDEr.
    samples = tiny.tokens([[["cat"], ["cat"], ["sits"]]], model.vocabulary, 6)
    memory = model.encode(batch.images)
    loss = objective("diverse-set", model).policy_loss(model, memory, samples, batch)
    assert loss.statistics["similarity"].tolist() == [[0.125, 0.125, 0]]
    cat, _, sits = model.score(memory, samples)[0]
    assert_close(loss.value, -0.5 * (sits - cat) / 6)


@pytest.mark.parametrize("name", ["mean-baseline", "adversarial"])
def test_a_reward_stage_keeps_the_latents_loss(name):
    model = tiny.model("vat")
    assert objective(name, model)(model, tiny.batch(model)).statistics["kl"] > 0


def test_label_smoothing_reaches_the_loss():
    model = tiny.model(**tiny.NO_DROPOUT)
    plain, half, tenth = (gradient("xe", model, label_smoothing=each) for each in (0, 0.5, 0.1))
    assert_close(half - plain, 5 * (tenth - plain))
    assert not half.allclose(plain)


def test_the_similarity_is_the_rewards_kernel():
    model = tiny.model()
    captions = tiny.tokens([[["dog", "dog", "runs"]]], model.vocabulary, 6)
    signal = objective("scst", model, similarity="cosine")
    references = [[*words, END] for words in tiny.REFERENCES[0]]
    written = [[["dog", "dog", "runs", END]]]
    expected, _ = score_groups(written, [references], tiny.FREQUENCIES, "cosine")
    assert signal.rewards(model, captions, tiny.batch(model, 1))[0].item() == pytest.approx(
        expected[0]
    )


def test_the_length_normalised_ratio_is_the_mean_over_a_samples_own_tokens(monkeypatch):
    start = tiny.model()
    model = moved(start)
    batch = tiny.batch(model, 1)
    sample = tiny.tokens([[["big", "dog", "runs"]]], model.vocabulary, 6)
    monkeypatch.setattr(partial_off_policy, "sample", lambda *_: sample)
    options = {"epsilon": 1, "samples": 1, "baseline": "similarity"}
    normalised, plain = (
        objective("partial-off-policy", start, ratio=ratio, **options).policy_loss(
            model, model.encode(batch.images), sample, batch
        )
        for ratio in ("length-normalised", "none")
    )
    assert_close(normalised.value / plain.value, (plain.statistics["log_ratio"][0, 0] / 4).exp())


def test_b_scst_has_the_mean_baselines_advantages_but_for_a_factor():
    model = tiny.model(**tiny.NO_DROPOUT)
    batch = tiny.batch(model, 1)
    written = [["big", "dog"], ["cat"], ["the", "dog", "runs"]]
    together = tiny.tokens([written], model.vocabulary, 6)
    apart = tiny.tokens([[each] for each in written], model.vocabulary, 6)
    copies = tiny.batch_of(model, batch.images[torch.tensor([0] * 3)], tiny.REFERENCES[:1] * 3)
    signal = objective("b-scst", model, samples=3)
    bayesian = signal.policy_loss(model, model.encode(copies.images), apart, copies).value
    usual = objective("mean-baseline", model).policy_loss(
        model, model.encode(batch.images), together, batch
    )
    assert usual.value != 0
    assert_close(bayesian, 2 / 3 * usual.value)


@pytest.mark.parametrize("rate", [0, 0.5])
def test_b_scst_gives_each_sample_its_own_dropout_of_the_image(monkeypatch, rate):
    model = tiny.model(**tiny.NO_DROPOUT | {"feature_dropout": rate, "dropout": rate})
    signal, seen = objective("b-scst", model, samples=2), []
    original = signal.policy_loss

    def watch(model, memory, samples, batch):
        seen.extend([memory.summary, model.training, [each.id for each in batch.examples]])
        return original(model, memory, samples, batch)

    monkeypatch.setattr(signal, "policy_loss", watch)
    signal(model, tiny.batch(model, 2))
    summaries, *rest = seen
    assert rest == [False, ["0", "0", "1", "1"]]
    assert summaries[0].allclose(summaries[1]) == (rate == 0)
