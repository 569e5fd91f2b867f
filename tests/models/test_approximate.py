"""The approximations that `--precision auto` makes on a processor."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import tiny_pretrained
import torch
import transformers
from pretrained_checks import PHOTOS, features, load
from torch import nn
from torch.testing import assert_close

import varicap
from varicap import VaricapError
from varicap.judges.blip_vqa import QuestionEncoder
from varicap.judges.table import load_judge
from varicap.models.decoding.sampling import draw, generate
from varicap.models.pretrained import attention, int8
from varicap.models.pretrained.blip import vision
from varicap.models.pretrained.blip.vision import Tokens
from varicap.models.pretrained.captioner import Pretrained
from varicap.models.pretrained.rounding import round_rows

pytestmark = [
    pytest.mark.filterwarnings("ignore::varicap.VaricapWarning"),
    pytest.mark.usefixtures("no_gpu"),
]
on_x86 = pytest.mark.skipif(not int8.has_kernel(), reason="needs an x86 processor")


@pytest.fixture(scope="module")
def blip(tmp_path_factory):
    return tiny_pretrained.save(tmp_path_factory.mktemp("blip"), "blip")


@pytest.fixture(scope="module")
def vqa(tmp_path_factory):
    return tiny_pretrained.save_vqa(tmp_path_factory.mktemp("vqa"))


@pytest.fixture(autouse=True)
def seeded_without_gradients(request):
    torch.manual_seed(0)
    with torch.set_grad_enabled("scenes" in request.fixturenames):
        yield


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


def int8_of(layer):
    return int8.Int8Linear(int8.round_layer(layer))


@pytest.fixture(params=[False, True], ids=["plain", "bfloat16"])
def has_bfloat16(request, monkeypatch):
    monkeypatch.setattr(attention, "cpu_has_bfloat16", lambda: request.param)
    return request.param


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "varicap.core.cache.user_cache_path", lambda name: tmp_path / "cache" / name
    )
    return tmp_path / "cache"


@on_x86
@pytest.mark.parametrize("bias", [True, False])
def test_int8_is_close_and_each_row_ignores_the_others(bias):
    layer, rows = nn.Linear(64, 96, bias=bias), torch.randn(2, 9, 64)
    rows[0, 0], rows[0, 1] = 0, 1000 * rows[0, 1]
    whole = int8_of(layer)
    assert 0 < error(whole(rows[1]), layer(rows[1])) < 0.02
    assert whole(rows)[1, 3].equal(whole(rows[1, 3:4])[0]) and whole(rows).isfinite().all()


@on_x86
def test_all_kernels_give_the_same_even_at_the_extremes(monkeypatch):
    layer, rows = nn.Linear(256, 256), torch.randn(5, 256)
    layer.weight[0], layer.weight[1], rows[0], rows[1] = 1, -1, 1, -1
    results = []
    for vnni in (int8.has_vnni(), False):
        monkeypatch.setattr(int8, "has_vnni", lambda vnni=vnni: vnni)
        results.append(int8_of(layer)(rows))
    results.append(int8.Int8Linear(int8.round_layer(layer), few_rows=True)(rows))
    assert results[0].equal(results[1]) and results[0].equal(results[2])
    assert_close(results[1][:2, :2], layer(rows)[:2, :2])


@on_x86
def test_an_outlying_neuron_does_not_drown_the_others():
    layer, rows = nn.Linear(128, 32), torch.randn(9, 128)
    layer.weight[0, 5], rows[:, 5] = 50, 100
    assert (int8_of(layer)(rows) - layer(rows)).abs().max() < 0.03


@on_x86
@pytest.mark.parametrize("width", [192, 48])
def test_rotation_keeps_the_digits_that_a_large_input_would_drown(width):
    layer, rows = nn.Linear(width, 256), torch.randn(9, width)
    layer.weight[:, 5], rows[:, 5] = 0, 40
    rotated = int8.Int8Linear(int8.round_layer(layer, rotated=True))
    assert error(rotated(rows), layer(rows)) < 0.9 * error(int8_of(layer)(rows), layer(rows))


@pytest.mark.parametrize("mixed", [1, 4, 16])
def test_rows_are_rotated_by_hadamards_matrix_and_then_rounded(mixed):
    rows, levels = torch.randn(7, 48), np.empty((7, 48), np.int8)
    scales = round_rows(rows.numpy(), 127, mixed, np.empty(0, np.int64), levels)
    rotation = torch.ones(1, 1)
    while len(rotation) < mixed:
        rotation = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, rotation)
    expected = (rows.view(7, -1, mixed) @ rotation).mT.flatten(1).numpy()
    assert (np.abs(levels * scales[:, None] - expected) <= 0.501 * scales[:, None]).all()
    assert (np.abs(levels).max(1) == 127).all()


def test_a_tower_with_narrowed_attention_sees_nearly_the_same(tmp_path, has_bfloat16):
    folder = tiny_pretrained.save(tmp_path, "idefics3")
    tower = transformers.AutoModelForImageTextToText.from_pretrained(folder).model.vision_model
    pixels = torch.randn(2, 3, 32, 32)
    exact = tower(pixels).last_hidden_state
    attention.narrow_attention(tower)
    gap = error(tower(pixels).last_hidden_state, exact)
    assert 1e-5 < gap < 0.02 if has_bfloat16 else gap < 1e-5


@on_x86
@pytest.mark.parametrize("state", ["holed", "whole", "cut off", "empty", "text", "unwritable"])
def test_a_commits_weights_are_rounded_once_if_they_can_be_kept(state, cache, monkeypatch):
    layers, rows = nn.Sequential(nn.Linear(8, 128), nn.Linear(128, 8)), torch.randn(3, 8)
    layers[1].weight[0, 5], rounded, round_layer = 50, [], int8.round_layer
    monkeypatch.setattr(
        int8, "round_layer", lambda each, **_: rounded.append(1) or round_layer(each)
    )

    def quantised(commit):
        rounded.clear()
        int8.quantise(twin := copy.deepcopy(layers), commit)
        return twin(rows)

    if state == "unwritable":
        cache.write_text("not a folder")
    first = quantised("a")
    if state not in ("whole", "unwritable"):
        (path,) = cache.glob("*/*")
        left = {"cut off": path.read_bytes()[:-99], "empty": b"", "text": b"weights"}
        levels = round_layer(layers[0])["levels"].numpy().tobytes()
        left["holed"] = path.read_bytes().replace(levels, bytes(len(levels)))
        path.write_bytes(left[state])
        path.with_name(".varicap-killed.partial").touch()
    assert quantised("a").equal(first) and bool(rounded) == (state != "whole")
    assert quantised("a").equal(first) and bool(rounded) == (state == "unwritable")
    assert quantised("b").equal(first) and rounded and not list(cache.glob("*/.*"))


@on_x86
@pytest.mark.parametrize("tuned", [False, True])
def test_an_adapters_weights_are_not_kept_as_the_commits(blip, tuned, cache):
    model = load(blip, tuned=tuned)
    model.network._commit = "a"
    model.approximate()
    assert cache.exists() != tuned


def test_narrow_attention_is_close_whatever_the_keys_share(has_bfloat16):
    queries, keys, values = torch.randn(3, 1, 2, 20, 16)
    bias, narrow = torch.randn(1, 20), attention.narrowed(keys + 100, values)
    assert (narrow[0].dtype == torch.bfloat16) == has_bfloat16
    expected = (queries @ keys.mT / 4 + bias).softmax(-1) @ values
    assert error(attention.attention(queries, *narrow, bias), expected) < 0.01


def test_narrow_attention_has_few_shapes_since_each_takes_memory():
    keys = torch.randn(1, 2, 5, 16).bfloat16()
    with torch.profiler.profile(record_shapes=True) as profile:
        for count in range(1, 65):
            attention.attention(torch.randn(1, 2, count, 16), keys, keys, None)
    assert len({str(e.input_shapes) for e in profile.events() if e.name == "aten::bmm"}) == 4


def test_merging_joins_the_most_alike_and_keeps_the_weighted_sum():
    states, sizes, keys = torch.randn(9, 4), torch.arange(1.0, 10), torch.eye(9)
    keys[0] = keys[2] = keys[6] = keys[3]
    merged = vision.merge(Tokens(states[None], sizes), keys, 2)
    assert merged.sizes.tolist() == [1, 2, 3 + 4 + 7, 5, 6, 8, 9]
    assert merged.states[0, 0].equal(states[0])
    assert_close(merged.sizes @ merged.states[0], sizes @ states)


def test_merging_tokens_that_are_the_same_changes_nothing(blip, monkeypatch):
    monkeypatch.setattr(attention, "cpu_has_bfloat16", lambda: False)
    monkeypatch.setattr(vision, "_MERGED_SHARE", 0.3)
    tower = transformers.BlipForConditionalGeneration.from_pretrained(blip).vision_model
    tower.embeddings.position_embedding.zero_()
    pixels = torch.ones(1, 3, 32, 32)
    pixels[..., :16, :] = -1
    assert len(vision.see(tower, pixels, True).states[0]) < len(tower(pixels)[0][0])
    expected = tower(pixels)[0]
    vision.fuse(tower)
    tower.is_approximate = True
    found = tower(pixels)[0]
    assert_close(found.sort(1).values, expected.sort(1).values, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["blip", "idefics3"])
def test_an_adapter_still_counts_once_it_is_merged(family, has_bfloat16, tmp_path):
    folder = tiny_pretrained.save(tmp_path, family)
    model, untuned = load(folder), load(folder, tuned=False)
    images = features(model)
    captions = generate(model, model.encode(images), 4, draw)
    expected, without = (each.score(each.encode(images), captions) for each in (model, untuned))
    model.approximate()
    assert error(model.score(model.encode(images), captions), expected) < 0.3 * error(
        without, expected
    )
    assert not any("lora" in name for name, _ in model.network.module.named_modules())
    assert model.is_approximate == model.same_on_any_threads == (family == "blip")


@on_x86
def test_an_untuned_smolvlm_takes_int8(tmp_path):
    model = load(tiny_pretrained.save(tmp_path, "idefics3"), tuned=False)
    images = features(model)
    captions = generate(model, model.encode(images), 4, draw)
    expected = model.score(model.encode(images), captions)
    model.approximate()
    off = error(model.score(model.encode(features(model)), captions), expected)
    assert 0 < off < 0.05 and model.is_approximate and model.same_on_any_threads


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_the_judge_stays_close_and_says_that_it_approximates(vqa, precision, has_bfloat16):
    exact, quick = (load_judge(vqa, "cpu", precision=each) for each in ("float32", precision))
    questions = ["is there a red circle?", "is there box?", "two shapes?"]
    found, expected = (torch.tensor(j._answers.look(PHOTOS[0])(questions)) for j in (quick, exact))
    assert 0 < error(found, expected) < 0.2
    assert quick.signature == exact.signature + {"auto": ", approximate"}.get(precision, "")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_chat_judge_has_the_precision_too(precision, tmp_path):
    judge = load_judge(tiny_pretrained.save(tmp_path, "idefics3"), "cpu", precision=precision)
    assert judge._answers._network.module.dtype == getattr(torch, precision)
    assert 0 < judge.verdicts("a", PHOTOS[0], ["A red box."])[0].truth < 1


def test_float32_switches_every_shortcut_off(blip, vqa, tmp_path, monkeypatch):
    PHOTOS[0].save(photo := tmp_path / "a.png")
    monkeypatch.setattr(int8, "quantise", lambda *_: 1 / 0)
    monkeypatch.setattr(vision, "merge", lambda *_: 1 / 0)
    captions, exact = {"a": ["a red box", "a circle"]}, {"judge": vqa, "precision": "float32"}
    assert varicap.load(blip, **exact).caption(photo, 2, pool=8)
    assert varicap.select(captions, 1, images=tmp_path, **exact)
    with pytest.raises(ZeroDivisionError):
        varicap.load(blip)


@on_x86
def test_a_caption_has_the_same_chance_when_it_is_chosen_and_when_it_is_checked(vqa, tmp_path):
    PHOTOS[0].save(tmp_path / "a.png")
    judge, captions = load_judge(vqa, "cpu", precision="auto"), ["A red box.", "A blue circle."]
    (checked,) = varicap.check({"a": captions}, images=tmp_path, judge=vqa)
    expected = [each.truth for each in judge.verdicts("a", PHOTOS[0], captions)]
    assert checked["truth"] == pytest.approx(expected, abs=5e-4)
    scored = varicap.score({"a": captions}, images=tmp_path, judge=vqa, metrics="truth")
    assert judge.signature.endswith("approximate") and judge.signature in scored["signature"]


def test_training_and_evaluation_are_exact_and_their_calibration_is_too(
    blip, scenes, tmp_path, monkeypatch
):
    run, stores = tmp_path / "run", lambda: sorted(scenes.glob("*/*"))
    with monkeypatch.context() as patched:
        patched.setattr(Pretrained, "approximate", lambda _: 1 / 0)
        varicap.train(
            scenes, model=blip, out=run, max_steps=1, validation_images=2, calibration_images=2
        )
        varicap.evaluate(run, max_images=2, metrics="cider", pool=8)
    (stored,), before = json.loads((run / "calibrations.json").read_text()), stores()

    def diversity(precision):
        model = varicap.load(run, judge="none", precision=precision)
        return model.recipe(options={"diversity": "human"}).selection.diversity

    assert (diversity("float32"), diversity("auto")) == (stored["diversity"], "human")
    assert stores() == before


def test_a_job_is_not_continued_in_the_other_way(blip, tmp_path):
    PHOTOS[0].save(photo := tmp_path / "a.png")

    def interrupted():
        for number in range(9):
            PHOTOS[0].save(path := tmp_path / f"{number}.png")
            yield path
        raise KeyboardInterrupt

    options = {"decoder": "greedy", "out": tmp_path / "out.json"}
    with pytest.raises(KeyboardInterrupt):
        varicap.load(blip).caption(interrupted(), **options)
    with pytest.raises(VaricapError, match='precision was "auto"'):
        varicap.load(blip, precision="float32").caption(photo, **options)


def test_photos_side_by_side_get_what_each_gets_alone(
    blip, vqa, has_bfloat16, tmp_path, monkeypatch, request
):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    model, threads, read = varicap.load(blip, judge=vqa), [], Pretrained.read
    monkeypatch.setattr(
        Pretrained,
        "read",
        lambda *given: threads.append(torch.get_num_threads()) or read(*given),
    )
    alone = [model.caption(photo, 2, pool=8)[0]["captions"] for photo in PHOTOS]
    monkeypatch.setattr("varicap.core.host._is_ours", True)  # as on the command line
    with pytest.warns(varicap.VaricapWarning, match="lost.png"):
        together = model.caption([*PHOTOS * 3, tmp_path / "lost.png"], 2, pool=8)
    assert [each["captions"] for each in together] == alone * 3
    assert threads == [2] * 3 + [1] * 9
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 2


def test_photos_that_are_checked_side_by_side_get_their_own_verdicts(
    vqa, tmp_path, monkeypatch, request
):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    captions, threads, see = {}, [], QuestionEncoder.see
    for number, photo in enumerate(PHOTOS * 3):
        photo.save(tmp_path / f"{number}.png")
        captions[f"{number}.png"] = ["A red circle.", "A cross above a circle."]
    monkeypatch.setattr(
        QuestionEncoder, "see", lambda *x: threads.append(torch.get_num_threads()) or see(*x)
    )
    alone = varicap.check(captions, images=tmp_path, judge=vqa)
    monkeypatch.setattr("varicap.core.host._is_ours", True)
    assert varicap.check(captions, images=tmp_path, judge=vqa) == alone
    assert threads == [2] * 9 + [1] * 9
