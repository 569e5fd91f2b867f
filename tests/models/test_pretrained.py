import json
import shutil

import numpy as np
import peft
import pytest
import runs
import tiny
import tiny_pretrained
import torch
import transformers
from PIL import Image

import varicap
from varicap import VaricapError
from varicap.data.batches import Batch, Captions, Images
from varicap.data.vision_language import VisionLanguageModel
from varicap.decoding.beam import beam_search
from varicap.decoding.sampling import draw, likeliest, write
from varicap.decoding.table import DECODERS
from varicap.metrics.diversity import BAD_ENDINGS
from varicap.models.pretrained import DEFAULT_MODEL, DEFAULT_PROMPT, Pretrained, PretrainedOptions
from varicap.objectives.table import OBJECTIVES
from varicap.text.vocabulary import BOUNDARY, FIRST_WORD
from varicap.training.run import Run

PHOTOS = [
    Image.fromarray(each)
    for each in np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
]


@pytest.fixture(scope="module", params=["idefics3", "llava"])
def folder(request, tmp_path_factory):
    return tiny_pretrained.save(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="module")
def tuned(folder, scenes, tmp_path_factory):
    """A run, and the copy of the dataset that it has added its features to."""
    home = tmp_path_factory.mktemp("tuned")
    shutil.copytree(scenes.parent, home, dirs_exist_ok=True)
    pace = {"learning_rate": 0.02, "max_steps": 100, "validate_every": 50, "calibration_images": 2}
    varicap.train(home / "dataset", out=home / "run", model=folder, max_tokens=64, **pace)
    return home / "run", home / "dataset"


def load(folder, tuned=True):
    model = Pretrained(str(folder), PretrainedOptions(max_tokens=12), "ptb", tuned=tuned).eval()
    with torch.no_grad():
        for weight in model.parameters():  # half of them start at zero
            weight += 0.05 * torch.randn_like(weight)
    return model


def features(model, photos=PHOTOS):
    return Images.stack([(each, None) for each in model.photo_encoder(None)(photos)[0]])


def assert_greedy_equals_generate(model, network, name, photos=PHOTOS):
    """With the rules that make a caption one sentence, given to `generate` in its own terms."""
    processor = transformers.AutoProcessor.from_pretrained(name)
    processor.image_processor.do_image_splitting = processor.image_processor.do_resize = False
    parts = [{"type": "image"}, {"type": "text", "text": DEFAULT_PROMPT}]
    chat = processor.apply_chat_template(
        [{"role": "user", "content": parts}], add_generation_prompt=True
    )
    end = network.generation_config.eos_token_id
    stops = [end, *(model._stops.nonzero()[:, 0] - FIRST_WORD).tolist()]
    added = processor.tokenizer.added_tokens_decoder
    special = [token for token, each in added.items() if each.special and token != end]
    ours = write(model, model.encode(features(model, photos)), 1, likeliest).tokens[:, 0].tolist()
    for photo, ids in zip(photos, ours, strict=True):
        inputs = processor(text=chat, images=[photo], return_tensors="pt")
        theirs = network.generate(
            **inputs,
            max_new_tokens=model.max_length,
            eos_token_id=stops,
            suppress_tokens=special,
            begin_suppress_tokens=stops,
        )[0, inputs["input_ids"].shape[1] :].tolist()
        assert len(theirs) > 3
        assert [each - FIRST_WORD for each in ids if each] == [
            each for each in theirs if each != end
        ]


def test_greedy_output_is_that_of_generate(folder):
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    assert_greedy_equals_generate(load(folder, tuned=False), network, folder)


def test_cached_and_parallel_log_probabilities_agree(folder):
    model = load(folder).double()
    memory = model.encode(features(model))
    drawn = []

    def record(logits):
        logits[:, BOUNDARY] += 4 * bool(drawn)  # so that captions end at different places
        tokens = draw(logits)
        logits[:, BOUNDARY] -= 4 * bool(drawn)
        drawn.append(logits.log_softmax(-1).gather(1, tokens[:, None]).sum())
        return tokens

    torch.manual_seed(0)
    captions = write(model, memory, 4, record)
    assert len(set(captions.mask.sum(-1).flatten().tolist())) > 2
    torch.testing.assert_close(model.score(memory, captions).sum(), sum(drawn))
    ranked = model.score(memory, beam_search(model, memory, 4))
    assert (ranked.diff() <= 1e-6).all()


def test_a_full_stop_ends_the_caption_and_rewards_see_words(folder):
    model = load(folder)
    words = ["the", "dog", "'s", "zebra", "-lrb-", "café", "-rrb-"]
    assert model.vocabulary.decode(model.vocabulary.encode(words)) == words
    script = iter([*model.vocabulary.encode(["a"]), int(model._stops.nonzero()[0])])

    def choose(logits):
        return torch.tensor([next(script, None) or int(draw(logits))])

    caption = write(model, model.encode(features(model, PHOTOS[:1])), 1, choose)
    assert caption.complete.all() and caption.decode(model.vocabulary) == [[["a"]]]


@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_objective_trains_the_adapter_alone(name, folder):
    torch.manual_seed(0)
    model = load(folder)
    images, memory = features(model), model.encode(features(model))
    # References that the model is likely to write, so that there are rewards.
    words = write(model, memory, 40, draw).decode(model.vocabulary)
    batch = Batch(images, Captions.encode(words, model.vocabulary, model.max_length), words)
    kind = OBJECTIVES[name]
    options = kind.options_type.pick({"epsilon": 1, "label_smoothing": 0.1, "head_start": 0})
    loss = kind(options, model, tiny.FREQUENCIES)(model, batch)
    loss.value.backward()
    everything = model._base.network.named_parameters()
    learning = [key for key, weight in everything if weight.grad is not None]
    assert len(learning) == len(list(model.parameters())) == 2 * 7 * 2
    assert all(".default." in key and "vision" not in key for key in learning)
    assert loss.value.isfinite() and sum(each.grad.norm() for each in model.parameters()) > 0


def test_the_frozen_sampler_is_a_second_adapter(folder):
    model = load(folder)
    frozen, images = model.frozen_copy(), features(model)
    captions = write(model, model.encode(images), 2, draw)

    def scores(captioner):
        return captioner.score(captioner.encode(images), captions)

    before = scores(model)
    with torch.no_grad():
        for weight in model.parameters():
            weight *= 2
    assert torch.equal(scores(frozen), before) and not torch.allclose(scores(model), before)
    assert scores(model).requires_grad and not scores(frozen).requires_grad
    assert frozen._base is model._base and list(frozen.state_dict()) == list(model.state_dict())


def test_training_learns_and_stores_an_adapter_that_plain_peft_loads(folder, tuned):
    run, _ = tuned
    first, second = runs.log(run, "train")
    assert second["cross_entropy"] < 0.8 * first["cross_entropy"]
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    model, _ = Run.open(run).load_model("best", torch.device("cpu"))
    assert_greedy_equals_generate(
        model, peft.PeftModel.from_pretrained(network, run / "adapter"), folder
    )


def test_photos_go_through_the_tower_once(folder, tuned, tmp_path, monkeypatch):
    run, dataset = tuned
    expected = varicap.evaluate(folder, dataset=dataset, metrics="cider", max_images=3)
    monkeypatch.setattr(VisionLanguageModel, "__call__", None)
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
    with pytest.raises(VaricapError, match="--prompt can't change"):
        varicap.load(tuned[0], prompt="A")
    with pytest.raises(VaricapError, match="must be plain text"):
        varicap.load(folder, prompt="<image>")


def test_what_cannot_work_is_refused(folder, tmp_path, monkeypatch):
    transformers.BlipConfig().save_pretrained(tmp_path / "blip")
    with pytest.raises(VaricapError, match=r"of the blip family. varicap runs SmolVLM"):
        varicap.load(tmp_path / "blip")
    with pytest.raises(VaricapError, match=r"no dataset. Pass --dataset"):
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
    assert not BAD_ENDINGS & {each.split()[-1] for each in result["captions"]}
    network = transformers.AutoModelForImageTextToText.from_pretrained(
        DEFAULT_MODEL, dtype="float32"
    )
    square = Image.open(photo).resize((512, 512))
    assert_greedy_equals_generate(loaded._model, network, DEFAULT_MODEL, [square])
