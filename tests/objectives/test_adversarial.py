from dataclasses import replace

import pytest
import runs
import tiny
from safetensors.torch import load_file
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

import varicap
from varicap.data.batches import Captions
from varicap.objectives.adversarial import Adversarial, AdversarialOptions
from varicap.team import Team
from varicap.training.learner import Learner
from varicap.training.options import TrainingOptions
from varicap.training.pieces import Piece

SETS = [[["dog", "runs"], ["dog", "runs"], ["big", "cat", "sits"]]] * 3


def adversary(model, **options):
    options = AdversarialOptions(samples=3, discriminator_width=16, **options)
    return Adversarial(options, model, tiny.FREQUENCIES)


def features(signal, model, sets):
    critic, captions = signal.discriminator, Captions.encode(sets, model.vocabulary, 6)
    members = captions.mask[:, None, :, 0]
    return critic.features(critic.embed(captions), model.describe(tiny.images()), members)[:, 0]


def judged(signal, model, batch):
    samples = Captions.encode(SETS, model.vocabulary, 6)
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
    without = replace(batch, references=Captions.encode(known, model.vocabulary, 6))
    assert_close(judged(signal, model, batch)[0].value, judged(signal, model, without)[0].value)


def test_the_discriminator_learns_alone_during_its_head_start():
    model = tiny.model()
    signal = adversary(model, head_start=40, discriminator_learning_rate=0.01)
    learner = Learner(model, signal, TrainingOptions(weight_decay=0), Team())
    before, pieces = model.words.weight.clone(), [Piece(tiny.batch(model), 0)]
    losses = [learner.step(pieces, 0.01)[1]["discriminator_loss"].mean() for _ in range(40)]
    assert losses[-1] < losses[0] / 2
    assert model.words.weight.equal(before)
    learner.step(pieces, 0.01)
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
    options = {"objective": "adversarial", "max_steps": 1, "calibration_images": 0}
    with pytest.warns(varicap.VaricapWarning, match="head start takes all 1 steps"):
        varicap.train(scenes, out=tmp_path, init=trained, **options)
