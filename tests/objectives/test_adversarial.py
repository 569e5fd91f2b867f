from dataclasses import replace
from functools import partial

import pytest
import runs
import tiny
import torch
from safetensors.torch import load_file
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

import varicap
from varicap.core.processes import ProcessGroup
from varicap.models.runs.run import Run
from varicap.training.learner import Learner
from varicap.training.microbatches import Microbatch
from varicap.training.objectives.adversarial import Adversarial, AdversarialOptions
from varicap.training.options import TrainingOptions

SETS = [[["dog", "runs"], ["dog", "runs"], ["big", "cat", "sits"]]] * 3


def adversary(model, **options):
    options = AdversarialOptions(samples=3, discriminator_width=16, **options)
    return Adversarial(options, model, tiny.FREQUENCIES)


def features(signal, model, sets):
    critic, captions = signal.discriminator, tiny.tokens(sets, model.vocabulary, 6)
    members = captions.mask[:, None, :, 0]
    return critic.features(critic.embed(captions), model.describe(tiny.images()), members)[:, 0]


def judged(signal, model, batch):
    samples = tiny.tokens(SETS, model.vocabulary, 6)
    return signal.judge(model.describe(batch.images), samples, batch)


def test_the_discriminator_sees_a_set_and_not_its_order():
    model = tiny.model()
    signal = adversary(model)
    seen = features(signal, model, SETS)
    assert_close(features(signal, model, [each[::-1] for each in SETS]), seen)
    within, towards_image = features(signal, model, [each[:2] for each in SETS]).chunk(2, dim=1)
    assert (within == 1).all() and (seen.chunk(2, dim=1)[0] < 1).all()
    assert not towards_image[0].allclose(towards_image[1])


def test_a_sample_is_credited_with_what_its_set_would_lose_without_it():
    model = tiny.model()
    signal = adversary(model, feature_matching=0)
    _, advantages = judged(signal, model, tiny.batch(model))
    whole, without_last = (
        logsigmoid(signal.discriminator(features(signal, model, [s[:n] for s in SETS])))
        for n in (3, 2)
    )
    assert_close(advantages[:, 2], 3 * (whole - without_last))


def test_feature_matching_favours_variety_where_people_have_more():
    model = tiny.model()
    signal = adversary(model)
    signal.discriminator.judge.weight.data.zero_()
    _, advantages = judged(signal, model, tiny.batch(model))
    assert (advantages[:, 2] > 0).all() and (advantages[:, :2] < 0).all()


def test_a_reference_with_an_unknown_word_is_not_shown():
    model = tiny.model()
    signal, batch = adversary(model), tiny.batch(model)
    known = [[words for words in image if "zebra" not in words] for image in tiny.REFERENCES]
    without = replace(batch, references=tiny.tokens(known, model.vocabulary, 6))
    assert_close(judged(signal, model, batch)[0].value, judged(signal, model, without)[0].value)


def test_the_discriminator_learns_alone_during_its_head_start():
    model = tiny.model()
    signal = adversary(model, head_start=40, discriminator_learning_rate=0.01)
    learner = Learner(model, signal, TrainingOptions(weight_decay=0), ProcessGroup())
    before, microbatches = model.words.weight.clone(), [Microbatch(tiny.batch(model), 0)]
    losses = [learner.step(microbatches, 0.01)[1]["discriminator_loss"].mean() for _ in range(40)]
    assert losses[-1] < losses[0] / 2
    assert model.words.weight.equal(before)
    learner.step(microbatches, 0.01)
    assert not model.words.weight.equal(before)


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
def test_the_discriminator_and_its_optimiser_resume_exactly(scenes, trained, tmp_path):
    options = {"init": trained, "objective": "adversarial", "head_start": 2, "device": "cpu"}
    options |= {"discriminator_width": 8, "validate_every": 3, "calibration_images": 0}
    varicap.train(scenes, out=tmp_path / "whole", max_steps=6, **options)
    for steps in (3, 6):
        varicap.train(scenes, out=tmp_path / "parts", max_steps=steps, resume=True, **options)
    runs.assert_same_weights(tmp_path / "whole", tmp_path / "parts")
    stored = load_file(tmp_path / "parts" / "last.safetensors")
    assert stored["optimiser/objective:discriminator.judge.weight/step"] == 6


def test_a_run_that_ends_within_the_head_start_is_warned_of(scenes, trained, tmp_path):
    options = {"objective": "adversarial", "max_steps": 1, "head_start": 1, "calibration_images": 0}
    with pytest.warns(varicap.VaricapWarning, match="head start takes all 1 steps"):
        varicap.train(scenes, out=tmp_path, init=trained, **options)


@pytest.mark.filterwarnings("error::varicap.VaricapWarning")
def test_the_head_start_is_a_share_of_the_steps_that_resuming_keeps(scenes, trained, tmp_path):
    options = {"objective": "adversarial", "init": trained, "calibration_images": 0}
    for steps in (5, 10):
        varicap.train(scenes, out=tmp_path, max_steps=steps, resume=True, **options)
        assert Run.open(tmp_path).objective_options["head_start"] == 2


def test_a_run_decodes_at_the_temperature_that_it_trained_at(scenes, trained, tmp_path):
    options = {"objective": "adversarial", "max_steps": 2, "calibration_images": 0}
    varicap.train(scenes, out=tmp_path, init=trained, logit_scale=4, **options)

    def decoder(run=tmp_path, **how):
        return varicap.evaluate(run, metrics="cider", protocol="same-captions", **how)["decoder"]

    assert decoder()["temperature"] == decoder(decoder="select")["pool_temperature"] == 0.25
    assert decoder(temperature=0.5)["temperature"] == 0.5
    assert decoder(trained)["temperature"] == 1
    photos = sorted((scenes.parent / "scenes").rglob("*.png"))[:3]
    caption = partial(varicap.load(tmp_path).caption, photos, decoder="sample")
    assert caption() == caption(temperature=0.25) != caption(temperature=1)


def test_it_samples_and_scores_under_the_scaled_logits():
    model = tiny.model(repeat_gate=False)
    tripled = tiny.model(repeat_gate=False)
    for weight in (tripled.decoder.norm.weight, tripled.decoder.norm.bias, tripled.word_bias):
        weight.data *= 3
    losses = []
    for each, scale in ((model, 3), (tripled, 1), (model, 1)):
        torch.manual_seed(0)
        losses.append(
            adversary(each, head_start=0, logit_scale=scale)(each, tiny.batch(each)).value
        )
    assert_close(losses[0], losses[1])
    assert not losses[0].allclose(losses[2])
    assert model.logit_scale == 1


def test_the_model_takes_one_step_to_several_of_the_discriminators():
    model = tiny.model()
    signal, moves = adversary(model, head_start=1, discriminator_steps=3), []
    for signal.step in range(6):
        moves.append(bool(tiny.gradient(model, signal(model, tiny.batch(model)).value).any()))
    assert moves == [False, True, False, False, True, False]


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
def test_it_is_validated_at_its_own_temperature_and_ends_on_its_best(scenes, trained, tmp_path):
    options = {"objective": "adversarial", "head_start": 0, "calibration_images": 0}
    options |= {"max_steps": 4, "validate_every": 1, "learning_rate": 0.05, "logit_scale": 1000}
    summary = varicap.train(scenes, out=tmp_path, init=trained, **options)
    assert summary["best_step"] == 4
    assert summary["validation"]["cider"] == pytest.approx(summary["validation"]["greedy_cider"])
