import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import runs
import tiny
import tiny_pretrained
import torch
import transformers
from PIL import Image
from pretrained_checks import PHOTOS, assert_greedy_equals_generate, features, load

import varicap
from varicap import VaricapError
from varicap.models.decoding.sampling import draw, generate
from varicap.models.decoding.table import DECODERS
from varicap.models.pretrained.inputs import Preprocessor
from varicap.models.runs.run import Run
from varicap.pipeline.presets import DEFAULT_MODEL, PROMPTED_MODEL, default_model
from varicap.scoring.metrics.diversity import BAD_ENDINGS
from varicap.text.caption import Caption
from varicap.text.style import as_sentence


@pytest.fixture(scope="module", params=["idefics3", "blip"])
def folder(request, tmp_path_factory):
    return tiny_pretrained.save(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="module")
def tuned(folder, scenes, tmp_path_factory):
    """A run, and the copy of the dataset that it has added its features to."""
    home = tmp_path_factory.mktemp("tuned")
    shutil.copytree(scenes.parent, home, dirs_exist_ok=True)
    pace = {"learning_rate": 0.02, "max_steps": 100, "validate_every": 50, "calibration_images": 2}
    varicap.train(home / "dataset", out=home / "run", model=folder, max_tokens=100, **pace)
    return home / "run", home / "dataset"


@pytest.mark.parametrize("folder", ["idefics3"], indirect=True)
def test_a_full_stop_ends_the_caption_and_rewards_see_words(folder):
    model = load(folder)
    words = ["the", "dog", "'s", "zebra", "-lrb-", "café", "-rrb-"]
    assert (
        model.vocabulary.decode(
            model.vocabulary.encode(Caption("The dog's zebra (café)", words))
        ).words
        == words
    )
    script = iter([*model.vocabulary.encode_text("a"), model.vocabulary.sentence_ends[0]])

    def choose(logits, _):
        return torch.tensor([next(script, None) or int(draw(logits))])

    caption = generate(model, model.encode(features(model, PHOTOS[:1])), 1, choose)
    assert caption.complete.all() and tiny.words(caption.decode(model.vocabulary)) == [[["a"]]]


def test_the_frozen_sampler_is_a_second_adapter(folder):
    model = load(folder)
    frozen, images = model.frozen_copy(), features(model)
    captions = generate(model, model.encode(images), 2, draw)

    def scores(captioner):
        return captioner.score(captioner.encode(images), captions)

    before = scores(model)
    with torch.no_grad():
        for weight in model.parameters():
            weight *= 2
    assert torch.equal(scores(frozen), before) and not torch.allclose(scores(model), before)
    assert scores(model).requires_grad and not scores(frozen).requires_grad
    assert frozen.network is model.network and list(frozen.state_dict()) == list(model.state_dict())


def test_training_learns_and_stores_an_adapter_that_plain_peft_loads(folder, tuned):
    run, _ = tuned
    first, second = runs.log(run, "train")
    assert second["cross_entropy"] < 0.95 * first["cross_entropy"]
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    model, _ = Run.open(run).load_model("best", torch.device("cpu"))
    network = peft.PeftModel.from_pretrained(network, run / "adapter").base_model.model
    assert_greedy_equals_generate(model.with_max_tokens(20), network, folder)


@pytest.mark.usefixtures("no_gpu")
def test_photos_go_through_the_tower_once(folder, tuned, tmp_path, monkeypatch):
    run, dataset = tuned
    expected = varicap.evaluate(folder, dataset=dataset, metrics="cider", max_images=3)
    honest = Preprocessor.__call__

    def only_blanks(preprocessor, photo, prompt):  # which stand in for stored photos
        assert not np.any(photo)
        return honest(preprocessor, photo, prompt)

    monkeypatch.setattr(Preprocessor, "__call__", only_blanks)
    again = varicap.evaluate(folder, dataset=dataset, metrics="cider", max_images=3)
    assert again["scores"] == expected["scores"]
    options = {"init": run, "epsilon": 0.5, "validation_images": 2, "calibration_images": 0}
    varicap.train(dataset, out=tmp_path / "whole", max_steps=4, validate_every=2, **options)
    for steps in (2, 4):
        varicap.train(
            dataset,
            out=tmp_path / "parts",
            max_steps=steps,
            validate_every=2,
            resume=True,
            **options,
        )
    runs.assert_same_weights(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize("decoder", DECODERS)
def test_every_decoder_captions_with_and_without_tuning(decoder, folder, tuned):
    photo = tuned[0].parent / "scenes/test-0000.png"
    options = {"diversity": "human"} if decoder == "select" else {}
    for model in (folder, tuned[0]):
        (result,) = varicap.load(model).caption(photo, decoder=decoder, **options)
        assert len(result["captions"]) == (1 if decoder == "greedy" else 5)


def test_the_prompt_is_used(folder, tuned):
    photo = tuned[0].parent / "scenes/test-0000.png"
    first, second = (
        varicap.load(folder, prompt=each).caption(photo, decoder="greedy") for each in ("A", "B")
    )
    assert first != second
    with pytest.raises(VaricapError, match="keeps the prompt"):
        varicap.load(tuned[0], prompt="A")
    if "idefics3" in folder.name:
        with pytest.raises(VaricapError, match="must be plain text"):
            varicap.load(folder, prompt="<image>")


def test_what_cannot_work_is_refused(folder, tmp_path, monkeypatch):
    transformers.ViTConfig().save_pretrained(tmp_path / "blip")
    with pytest.raises(VaricapError, match="a vit model, which doesn't write text"):
        varicap.load(tmp_path / "blip")
    with pytest.raises(VaricapError, match=r"no dataset. Pass `dataset`"):
        varicap.evaluate(folder)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(VaricapError, match="blip/typo is not a varicap run"):
        varicap.load("blip/typo")
    np.save(tmp_path / "blip/a.npy", np.ones((2, 3)))
    (tmp_path / "c.json").write_text(json.dumps([{"image": "a", "caption": "x", "split": "train"}]))
    with pytest.warns(varicap.VaricapWarning):
        varicap.prepare("c.json", features="blip", out="data")
    with pytest.raises(VaricapError, match="has only features"):
        varicap.train("data", out="run", model=folder)


@pytest.mark.hub
def test_the_default_model(real_data):
    photo = next((real_data / "formats/karpathy").rglob("*.jpg"))
    loaded = varicap.load()
    (result,) = loaded.caption(photo)
    assert len(set(result["captions"])) == 5
    assert not BAD_ENDINGS & {each.rstrip(".").split()[-1] for each in result["captions"]}
    network = transformers.AutoModelForImageTextToText.from_pretrained(
        DEFAULT_MODEL, dtype="float32"
    )
    exact = varicap.load(precision="float32").writer.model
    assert_greedy_equals_generate(exact, network, DEFAULT_MODEL, [Image.open(photo)])
    captions, scores = None, []
    for model in (exact, loaded.writer.model):
        memory = model.encode(features(model, [Image.open(photo)]))
        captions = captions or generate(model, memory, 16, draw, torch.Generator().manual_seed(0))
        scores.append(model.score(memory, captions))
    assert 0 < (scores[0] - scores[1]).abs().sum() / captions.mask.sum() < 0.05


def test_a_pretrained_model_writes_sentences_unless_asked(folder):
    model = varicap.load(folder)
    (sentence,), (plain,) = (
        model.caption(PHOTOS[0], decoder="greedy", style=style)[0]["captions"]
        for style in (None, "plain")
    )
    assert sentence == as_sentence(sentence) != plain == plain.lower()


def test_a_longer_limit_allows_several_sentences(folder):
    model = load(folder)
    stop = model.vocabulary.encode_text("a.")[-1]
    script = [*model.vocabulary.encode_text("a dog"), stop, *model.vocabulary.encode_text("a")]
    written = tiny.tokens([[["a"]]], model.vocabulary, 4)
    written = replace(
        written, tokens=torch.tensor([[script]]), mask=torch.ones(1, 1, len(script)) > 0
    )
    memory, long = model.encode(features(model, PHOTOS[:1])), model.with_max_tokens(40)
    assert model.score(memory, written).isinf() and long.score(memory, written).isfinite()
    cut_off = long.vocabulary.decode(script, complete=False)
    assert (cut_off.text, cut_off.complete) == ("a dog.", True)


@pytest.mark.usefixtures("no_gpu")
def test_a_model_that_does_not_fit_or_needs_its_own_code_says_so(folder, tmp_path, monkeypatch):
    remote = {"model_type": "moondream9", "auto_map": {"AutoConfig": "code.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(remote))
    with pytest.raises(VaricapError, match="code"):
        varicap.load(tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(VaricapError, match="GB free"):
        varicap.load(folder)


def test_a_prompt_alone_picks_a_model_that_follows_instructions():
    assert [default_model(each) for each in (None, "Describe it.")] == [
        DEFAULT_MODEL,
        PROMPTED_MODEL,
    ]


def test_a_model_is_not_taught_marks_that_it_cannot_write(folder):
    codec = load(folder).vocabulary
    taught = codec.encode(Caption("a red circle. a blue square.", []))
    expected = (
        "a red circle, a blue square" if "blip" in folder.name else "A red circle. A blue square"
    )
    assert taught == codec.encode_text(expected)
