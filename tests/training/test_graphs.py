"""The paths that keep a GPU busy: on a GPU if there is one, and else under its rules on a CPU."""

import copy
import threading
from dataclasses import replace

import gradients
import pytest
import replaying
import runs
import tiny
import tiny_pretrained
import torch
import transformers
from pretrained_checks import PHOTOS, SHAPES, features, load
from torch.testing import assert_close

import varicap
from varicap.core import devices, graphs
from varicap.core.processes import ProcessGroup
from varicap.judges.pretrained import HEADS, digest_of
from varicap.judges.table import load_judge
from varicap.models.captioner import replayable
from varicap.models.decoding import prefix_tree, sampling
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.openings import Openings
from varicap.models.pretrained.families import FAMILIES
from varicap.models.pretrained.network import Network
from varicap.models.table import MODELS
from varicap.training.learner import Learner
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.options import TrainingOptions

SWITCH = "VARICAP_EXPERIMENTAL_GPU"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
REPLAYED = [name for name in MODELS if name not in ("cvae", "gmm-cvae", "sgae")]


class Counts:
    captures = replays = 0


@pytest.fixture
def busy(monkeypatch):
    """Switch the paths on, and count what is captured and replayed."""
    counts, capture = Counts(), graphs.capture if DEVICE == "cuda" else replaying.capture

    def counted(work, device):
        replay, result = capture(work, device)
        counts.captures += 1

        def replay_and_count():
            counts.replays += 1
            replay()

        return replay_and_count, result

    monkeypatch.setenv(SWITCH, "1")
    monkeypatch.setattr(devices, "_GPU", DEVICE)
    monkeypatch.setattr(graphs, "capture", counted)
    return counts


def test_nothing_changes_on_a_gpu_unless_it_is_asked_for(monkeypatch):
    gpu, cpu = torch.device("cuda"), torch.device("cpu")
    monkeypatch.delenv(SWITCH, raising=False)
    assert not devices.is_kept_busy(gpu)
    monkeypatch.setenv(SWITCH, "1")
    assert devices.is_kept_busy(gpu) and not devices.is_kept_busy(cpu)


@pytest.mark.parametrize(
    "work", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x + torch.tensor([1.0])]
)
def test_the_stand_in_refuses_what_a_gpu_would(work):
    with pytest.raises(AssertionError):
        replaying.capture(lambda: work(torch.ones(1)), "cpu")


def weights_after_steps(name, objective, *, precision="float32", **options):
    """The weights after steps on several batches, each of two microbatches of one shape."""
    model, kind = tiny.model(name, **options).to(DEVICE), OBJECTIVES[objective]
    model = model.float() if precision == "bfloat16" else model
    given = kind.options_type.pick({"epsilon": 0.0, "head_start": 0, "discriminator_steps": 1})
    training = TrainingOptions(precision=precision)
    learner = Learner(model, kind(given, model, tiny.FREQUENCIES), training, ProcessGroup())
    for images in ([0, 1], [2, 0], [1, 2]):
        parts = [gradients.microbatch(model, each, n) for n, each in enumerate([images, [0, 2]])]
        learner.step([replace(x, batch=x.batch.padded(model.max_length)) for x in parts], 0.01)
    return torch.cat([each.flatten() for each in model.parameters()])


@pytest.mark.parametrize(
    ("name", "objective", "precision"),
    [
        *((name, each, "float32") for name in REPLAYED for each in ("xe", "xe-rl")),
        *(("vat", each, "float32") for each in OBJECTIVES if "xe" not in each),
        ("transformer", "xe-rl", "bfloat16"),
    ],
)
def test_replayed_steps_train_as_eager_ones_do(name, objective, precision, busy, monkeypatch):
    found = weights_after_steps(name, objective, precision=precision)
    assert 0 < busy.captures < busy.replays
    monkeypatch.setattr(graphs, "_MOST_GRAPHS", 0)
    rounding = {"atol": 0.02, "rtol": 0} if (precision, DEVICE) == ("bfloat16", "cuda") else {}
    assert_close(found, weights_after_steps(name, objective, precision=precision), **rounding)


@pytest.mark.parametrize("name", MODELS)
def test_padding_to_fixed_shapes_changes_no_loss_or_gradient(name, busy, monkeypatch):
    model = tiny.model(name, **tiny.NO_DROPOUT).to(DEVICE).train()
    # The two layouts give a token other random numbers.
    zeros = lambda *shape: model.tensor([]).new_zeros(*shape, model.latents.width)  # noqa: E731
    monkeypatch.setattr(model, "draw_noise", zeros)
    assert model.replays == (name in REPLAYED)

    def results(batch):
        torch.manual_seed(0)
        loss = model.likelihood_loss(model.encode(batch.images), batch.references, 0.1)
        known = tiny.tokens([[["dog"], ["red", "cat"]], [["cat"]], [["big"]]], model.vocabulary, 6)
        scores = model.score(model.encode(batch.images), known.to(model.device))
        return loss.value, loss.tokens, scores, tiny.gradient(model, loss.value + scores.sum())

    batch = tiny.batch(model).to(model.device)
    found = results(batch.padded(model.max_length))
    monkeypatch.delenv(SWITCH)
    assert_close(found, results(batch))


def test_a_graph_is_not_replayed_while_its_backward_pass_is_due(busy):
    @replayable
    def work(model, x):
        return (model.word_bias[:2] * x).exp().sum()

    model = tiny.model().to(DEVICE)
    inputs = [model.tensor([1.0, n]) for n in range(4)]
    expected = tiny.gradient(model, sum(work.__wrapped__(model, each) for each in inputs))
    assert_close(tiny.gradient(model, sum(work(model, each) for each in inputs)), expected)
    assert busy.replays == 2
    for each in inputs:  # a result that is dropped frees the graph too
        work(model, each)
    assert busy.replays == 6


@torch.no_grad()
def test_a_copy_or_a_moved_model_replays_no_other_weights(busy):
    model, images = tiny.model().to(DEVICE), tiny.images().to(torch.device(DEVICE))
    before = [model.encode(images).summary for _ in range(3)][-1]
    twin = copy.deepcopy(model)
    model.regions.summary.bias += 1
    assert_close(model.encode(images).summary, before + 1)
    assert_close(twin.encode(images).summary, before)
    assert model.float().encode(images).summary.dtype == torch.float32


@pytest.mark.parametrize("objective", ["xe", "mean-baseline"])
def test_a_run_captures_nothing_after_its_first_steps(objective, scenes, trained, busy, tmp_path):
    captures = []
    for steps in (3, 11):
        busy.captures, out = 0, tmp_path / str(steps)
        options = {"max_steps": steps, "batch_size": 8, "calibration_images": 0}
        varicap.train(scenes, out=out, init=trained, objective=objective, **options)
        captures.append(busy.captures)
    assert captures[0] == captures[1] > 0 and runs.log(out, "train")


def replayed_families():
    return [
        name
        for name in tiny_pretrained.BUILDERS
        if name in FAMILIES and FAMILIES[name].is_replayable
    ]


@pytest.mark.parametrize("name", ["transformer", "vat", *replayed_families()])
@torch.no_grad()
def test_both_decoding_loops_write_the_same(name, busy, tmp_path, monkeypatch):
    if name in MODELS:
        model, images = tiny.model(name).to(DEVICE), tiny.images()
    else:
        model = load(tiny_pretrained.save(tmp_path, name)).double().to(DEVICE)
        images = features(model)

    def written(turn):
        memory = model.encode(images[torch.arange(3).roll(turn)].to(model.device))
        request = Request(5, devices.seeded_generator(model.device, turn))
        torch.manual_seed(turn)
        drawn = [
            prefix_tree.draw_pool(model, memory, model.tensor([0, 0.5, 1, 2]), request),
            sampling.generate(model, memory, 2, sampling.likeliest, scored=True),
        ]
        openings = [("red", "big"), ("big", "red")][turn % 2]
        led = Openings(openings=openings)(model, memory, request)
        texts = [[each.text for each in own.captions] for own in led]
        return [(each.tokens, each.log_probs) for each in drawn], texts

    found = [written(turn) for turn in range(4)]
    captures = busy.captures
    found += [written(turn) for turn in range(4, 6)]
    assert busy.captures == captures >= 4
    monkeypatch.delenv(SWITCH)
    for turn, (tensors, texts) in enumerate(found):
        expected = written(turn)
        assert_close(tensors, expected[0])
        assert texts == expected[1]


@pytest.mark.parametrize("name", tiny_pretrained.BUILDERS)
@torch.no_grad()
def test_a_tower_reads_photos_of_one_size_together(name, busy, tmp_path, monkeypatch):
    model, batches = load(tiny_pretrained.save(tmp_path, name)).double().to(DEVICE), []
    run = Network._run_tower
    monkeypatch.setattr(Network, "_run_tower", lambda *x: batches.append(len(x[1])) or run(*x))
    photos = [PHOTOS[0], SHAPES[1], *PHOTOS[1:]]
    found = model.read(photos, [None] * 4).logits
    assert max(batches) >= 3 if model.network._tower else not batches
    monkeypatch.delenv(SWITCH)
    assert_close(found, model.read(photos, [None] * 4).logits, atol=1e-5, rtol=1e-5)


@pytest.fixture
def default_judge(tmp_path, monkeypatch):
    """Make a tiny judge of both models the default."""
    vqa = tiny_pretrained.save_vqa(tmp_path / "vqa")
    chat = tiny_pretrained.save(tmp_path / "chat", "idefics3")
    network = transformers.BlipForQuestionAnswering.from_pretrained(vqa)
    decoder = transformers.AutoModelForImageTextToText.from_pretrained(chat).get_decoder()
    head = {"scales": [0.02] * 2, "bias": 2, "weights": [" ".join(map(str, range(-16, 16)))] * 2}
    encoder = digest_of(network.text_encoder.encoder.layer[0].crossattention)
    known = {"encoder": encoder, "chat_model": digest_of(decoder.norm), "both": head}
    for key, value in (known | {"layers": 2, "chat_layers": 1}).items():
        monkeypatch.setitem(HEADS, key, value)
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", str(vqa))
    monkeypatch.setattr("varicap.pipeline.presets.PROMPTED_MODEL", str(chat))


def test_the_judge_reads_photos_together(default_judge, busy):
    judge = load_judge(None, DEVICE)
    assert judge.photos_at_once > 3 and "SmolVLM" in judge.signature
    photos = [judge.shrink(each) for each in (*PHOTOS, SHAPES[1])]
    said = [["A red circle.", "A red cross above a circle."], [], ["A red circle."], ["No cross."]]
    found = judge.check(judge.look(photos)[::-1], said[::-1])[::-1]
    assert found[0][0].truth != pytest.approx(found[2][0].truth, abs=1e-4)
    for photo, own, verdicts in zip(photos, said, found, strict=True):
        (expected,) = judge.check(judge.look([photo]), [own])
        assert [x.truth for x in verdicts] == pytest.approx([x.truth for x in expected], abs=1e-5)


@pytest.mark.filterwarnings("ignore:The model wrote fewer")
def test_two_batches_in_flight_give_each_photo_its_own_set(busy, tmp_path, monkeypatch):
    folder, threads, read = tiny_pretrained.save(tmp_path, "blip"), set(), Network.read
    monkeypatch.setattr(Network, "read", lambda *x: threads.add(threading.get_ident()) or read(*x))
    monkeypatch.setenv("VARICAP_DECODING_ROWS", "8")

    def captions():
        model = varicap.load(folder, judge="none", precision="float32")
        model.writer._takes_batches = True
        return model.caption(PHOTOS * 4, 2, pool=4, max_tokens=8)

    found = captions()
    assert busy.replays > 1 and threading.get_ident() not in threads
    monkeypatch.delenv(SWITCH)
    assert found == captions()
