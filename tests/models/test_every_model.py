from dataclasses import replace

import pytest
import tiny
import torch
from torch.testing import assert_close

from varicap.datasets.batches import Images, TokenBatch
from varicap.models.decoding.sampling import draw, generate
from varicap.models.scratch.layers import Dropout
from varicap.models.scratch.layout import Step
from varicap.models.scratch.recurrent import RecurrentCaptioner
from varicap.models.table import MODELS
from varicap.text.caption import UNKNOWN, Caption

every_model = pytest.mark.parametrize("name", MODELS)


@torch.no_grad()
def stepwise(model, memory, captions):
    """Log-probabilities from cached state, forgetting each caption when it ends."""
    inputs, tokens, mask, noise = (
        each.flatten(0, 1)
        for each in (captions.inputs, captions.tokens, captions.mask, captions.noise)
    )
    state, rows = model.start(memory, captions.tokens.shape[1]), torch.arange(len(tokens))
    total = torch.zeros(len(tokens), dtype=torch.double)
    for position in range(int(mask.sum(1).max())):
        state.select(kept := mask[rows, position].nonzero()[:, 0].flip(0))
        rows = rows[kept]
        log_probs = model.step(state, inputs[rows, position], noise[rows, position]).log_softmax(1)
        total[rows] += log_probs.gather(1, tokens[rows, position, None])[:, 0]
    return total.view(captions.tokens.shape[:2])


@every_model
@pytest.mark.parametrize("whole_image_first", [False, True])
def test_cached_and_parallel_log_probabilities_agree(name, whole_image_first):
    model = tiny.model(name, whole_image_first=whole_image_first)
    memory = model.encode(tiny.images())
    samples = generate(model, memory, 30, draw)
    assert len(samples.mask.sum(-1).unique()) > 2
    assert_close(stepwise(model, memory, samples), model.score(memory, samples))


@every_model
def test_padded_regions_change_nothing(name):
    model = tiny.model(name)
    images = tiny.images()
    samples = generate(model, model.encode(images), 3, draw)
    junk = images.features.masked_fill(~images.mask[..., None], 1e3)
    together = model.score(model.encode(replace(images, features=junk)), samples)

    alone = Images(images.features[1:2, :2], images.boxes[1:2, :2], images.mask[1:2, :2])
    its_samples = TokenBatch(samples.tokens[1:2], samples.mask[1:2], samples.noise[1:2])
    assert_close(model.score(model.encode(alone), its_samples), together[1:2])


@every_model
def test_padded_words_and_captions_change_nothing_in_training(name):
    model = tiny.model(name, **tiny.NO_DROPOUT).train()
    batch = tiny.batch(model)
    tokens, mask = batch.references.tokens, batch.references.mask
    mask = torch.nn.functional.pad(mask, (0, 1, 0, 2))
    padded = TokenBatch(torch.nn.functional.pad(tokens, (0, 1, 0, 2)).masked_fill(~mask, 4), mask)

    def gradient(references):
        torch.manual_seed(0)
        loss = model.likelihood_loss(model.encode(batch.images), references)
        return tiny.gradient(model, loss.value)

    assert_close(gradient(padded), gradient(batch.references))


@every_model
def test_probabilities_of_all_captions_sum_to_one(name):
    model = tiny.model(name, words=["dog", "cat"], max_words=3)
    captions = tiny.every_caption(model)
    noise = model.draw_noise(3).expand(*captions.tokens.shape, -1)
    log_probs = model.score(model.encode(tiny.images([3])), replace(captions, noise=noise))
    assert log_probs.exp().sum().item() == pytest.approx(1)


@every_model
def test_the_unknown_word_and_the_empty_caption_are_never_written(name):
    model = tiny.model(name)
    model.word_bias.data[:2] = 30
    samples = generate(model, model.encode(tiny.images()), 20, draw)
    assert not (samples.tokens == UNKNOWN).any()
    assert (samples.mask.sum(-1) == 2).all()


@every_model
def test_every_weight_learns_from_cross_entropy(name):
    model = tiny.model(name, encoder_layers=2, region_dropout=0).train()
    batch = tiny.batch(model)
    model.likelihood_loss(model.encode(batch.images), batch.references).value.backward()
    assert [key for key, weight in model.named_parameters() if not weight.grad.any()] == []


def test_gradient_of_scores_matches_finite_differences():
    model = tiny.model()
    images = tiny.images()
    samples = generate(model, model.encode(images), 3, draw)
    (slope,) = torch.autograd.grad(
        model.score(model.encode(images), samples).sum(), model.word_bias
    )
    for word, expected in enumerate(slope):
        values = []
        for shift in (1e-6, -2e-6):
            model.word_bias.data[word] += shift
            values.append(model.score(model.encode(images), samples).sum().item())
        assert (values[0] - values[1]) / 2e-6 == pytest.approx(expected.item(), abs=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(100_001, 3))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.3] * 3, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("name", MODELS)
def test_region_dropout_leaves_every_image_something_to_attend_to(name):
    model = tiny.model(name, region_dropout=0.99).train()
    batch = tiny.batch(model)
    assert model.likelihood_loss(model.encode(batch.images), batch.references).value.isfinite()


def test_the_repeat_gate_changes_a_word_once_for_each_time_it_was_said():
    model = tiny.model()
    memory = model.encode(tiny.images([3]))

    def logits_after_dog_cat_dog(change):
        with torch.no_grad():
            for weight in model.repeat_gate.parameters():
                weight.zero_()
            model.repeat_gate.of_context.bias += change
            state = Step(memory, 1, model.max_length)
            ids = [0, *model.vocabulary.encode(Caption("", ["dog", "cat", "dog"]))]
            return [model.step(state, torch.tensor([i]), model.draw_noise(1)) for i in ids][-1][0]

    changes = (logits_after_dog_cat_dog(-1) - logits_after_dog_cat_dog(0)).nan_to_num()
    assert changes.tolist() == pytest.approx([0, 0, -2, -1, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("name", [n for n in MODELS if issubclass(MODELS[n], RecurrentCaptioner)])
def test_an_lstm_scores_the_same_where_it_keeps_its_finished_captions(name, monkeypatch):
    model = tiny.model(name)
    batch = tiny.batch(model)
    captions = generate(model, model.encode(batch.images), 4, draw)
    expected = model.score(model.encode(batch.images), captions)
    monkeypatch.setattr(RecurrentCaptioner, "_drops_finished", False)
    monkeypatch.setattr("varicap.models.scratch.recurrent.unfinished_rows", None)
    torch.testing.assert_close(model.score(model.encode(batch.images), captions), expected)
