"""The head on BLIP-VQA's and SmolVLM's states, and what it takes a sentence to claim."""

import numpy as np
import pytest
import tiny_pretrained
import torch
import transformers
from PIL import Image

from varicap import VaricapError
from varicap.judges import chat_states
from varicap.judges.claims import claims_of
from varicap.judges.pretrained import HEADS, digest_of
from varicap.judges.questions import BLIP_VQA, QuestionJudge
from varicap.judges.table import load_judge
from varicap.judges.word_head import Reading, verdict_of

PHOTO = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))


@pytest.mark.parametrize(
    ("sentence", "asserted", "denied"),
    [
        ("The image shows a Red box.", "Red box", []),
        ("There is no dog.", "", ["dog"]),
        ("There are no animals or red cars in the park.", "park", ["animals", "red cars"]),
        ("A woman without a beard sits, smiling.", "woman sits smiling", ["beard"]),
        ("A man who isn't wearing a hat and holds a cup.", "man holds cup", ["wearing hat"]),
        ("A dog that is not on the sofa.", "dog", ["sofa"]),
        ("A bird that can't fly.", "bird", ["fly"]),
        ("A bird that cannot fly.", "bird", ["fly"]),
        ("A dog that won\u2019t swim.", "dog", ["swim"]),
        ("A street with nobody on it.", "street", ["person"]),
        ("A no parking sign.", "parking sign", []),
        ('A door marked "No entry".', "door marked entry", []),
        ("A board that says no dogs.", "board dogs", []),
        ("Bus no. 5 has a knot and a nose.", "Bus 5 knot nose", []),
        ("A photo.", "A photo", []),
        ("...", "", []),
    ],
)
def test_what_a_sentence_asserts_and_denies(sentence, asserted, denied):
    claims = claims_of(sentence)
    assert [each.word for each in claims.asserted] == asserted.split()
    assert [" ".join(each.word for each in thing) for thing in claims.denied] == denied
    assert all(claims.affirmed[each.start : each.end] == each.word for each in claims.all)


def test_each_denied_thing_is_read_without_the_others():
    readings = claims_of("A park with no dogs or red cars.").readings()
    texts = [" ".join(text.rstrip(".").split()) for text, _ in readings]
    assert texts == ["A park with", "A park with dogs", "A park with red cars"]
    assert all(text[c.start : c.end] == c.word for text, claims in readings for c in claims)


def test_a_denial_is_true_unless_all_of_its_thing_is_there():
    claims = claims_of("A cat, and no red ball.")
    absent, present = (verdict_of(claims, np.array([0.9, red, 0.9])) for red in (0.1, 0.9))
    assert (absent.truth, absent.doubts) == (pytest.approx(0.9 * 0.91), [])
    assert (present.truth, present.doubts) == (pytest.approx(0.9 * 0.19), ["red", "ball"])
    assert verdict_of(claims_of("..."), np.zeros(0)).truth == 0


def test_a_judge_of_yes_or_no_turns_a_denial_round():
    def ask(questions):
        return np.array([5.0 if "cat" in each else -5.0 for each in questions])

    captions = ["There is no dog.", "There is no cat.", "A cat without a hat."]
    (verdicts,) = QuestionJudge("", None, BLIP_VQA).check([ask], [captions])
    assert [each.truth > 0.5 for each in verdicts] == [True, False, True]
    assert [each.doubts for each in verdicts] == [[], ["cat"], []]


@torch.no_grad()
def test_the_head_reads_the_states_of_transformers_and_only_of_its_own_model(tmp_path, monkeypatch):
    folder = tiny_pretrained.save_vqa(tmp_path)
    assert isinstance(load_judge(folder, "cpu"), QuestionJudge)
    network = transformers.BlipForQuestionAnswering.from_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder, backend="pil")
    weights = np.random.default_rng(0).integers(-9, 9, network.config.text_config.hidden_size)
    head = {"scales": [0.01], "bias": 0.5, "weights": [" ".join(map(str, weights))]}
    digest = digest_of(network.text_encoder.encoder.layer[0].crossattention)
    for key, value in {"encoder": digest, "layers": 1, "alone": head}.items():
        monkeypatch.setitem(HEADS, key, value)
    del network.text_encoder.encoder.layer[1:]
    network.text_encoder.config.num_hidden_layers = 1

    size, expected = {"height": 480, "width": 480}, []
    sentences = {"a red circle above a cross": [1, 2, 5], "circle": [0]}
    for sentence, places in sentences.items():
        inputs = processor(PHOTO, f"{sentence}?", size=size, return_tensors="pt")
        seen = network.vision_model(inputs.pixel_values, interpolate_pos_encoding=True)[0]
        states = network.text_encoder(inputs.input_ids, encoder_hidden_states=seen)[0][0]
        pieces = processor.tokenizer(f"{sentence}?").word_to_tokens
        states = torch.stack([states[slice(*pieces(each))].mean(0) for each in places])
        expected.append(np.prod(1 / (1 + np.exp(-0.01 * states.numpy() @ weights - 0.5))))
    judge = load_judge(folder, "cpu")
    (verdicts,) = judge.check(judge.look([PHOTO]), [[*(f"{each}." for each in sentences), "..."]])
    assert [each.truth for each in verdicts] == pytest.approx([*expected, 0], abs=1e-4)
    assert ", head " in judge.signature


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return str(tiny_pretrained.save(tmp_path_factory.mktemp("chat"), "idefics3"))


@pytest.mark.parametrize("at_once", [3, 256])
@torch.no_grad()
def test_a_tree_of_sentences_has_the_states_of_each_alone(chat_model, at_once, monkeypatch):
    monkeypatch.setattr(chat_states, "_AT_ONCE", at_once)
    encoder = chat_states.ChatStates(chat_model, 1, torch.device("cpu"), "float32")
    network, photo = encoder._network, encoder.shrink(PHOTO)
    texts = ["A red circle above a cross", "A red cross", "Circle", "A red circle"]
    seen, inputs = encoder.see([photo]), network.preprocessor(photo, chat_states.PROMPT)
    found = encoder.states_of(seen, [Reading(0, each, [(2, 5), (0, len(each))]) for each in texts])
    for text, states in zip(texts, found, strict=True):
        made = network.tokenizer(f" {text}", add_special_tokens=False, return_tensors="pt")
        ids = torch.cat([inputs["input_ids"], made.input_ids], 1)
        hidden = network.module(ids, pixel_values=inputs["pixel_values"], output_hidden_states=True)
        expected = encoder.decoder.layers[1].input_layernorm(hidden.hidden_states[1][0])
        places = [inputs["input_ids"].shape[1] + made.char_to_token(5), -1]
        assert states == pytest.approx(expected[places].numpy(), abs=1e-4)
    odd = [Reading(0, "A     RED CROSS!", [(6, 9), (10, 15)]), Reading(0, "", [])]
    shouted, empty = encoder.states_of(seen, odd)
    assert shouted == pytest.approx(found[1], abs=1e-4) and not len(empty)


def test_only_the_default_judge_reads_both_models(chat_model, tmp_path, monkeypatch):
    folder = tiny_pretrained.save_vqa(tmp_path)
    network = transformers.BlipForQuestionAnswering.from_pretrained(folder)
    chat = transformers.AutoModelForImageTextToText.from_pretrained(chat_model).get_decoder()
    zeros, ones = " ".join("0" * 32), " ".join("1" * 32)
    for key, value in {
        "encoder": digest_of(network.text_encoder.encoder.layer[0].crossattention),
        "layers": 1,
        "chat_layers": 1,
        "alone": {"scales": [1], "bias": 0, "weights": [zeros]},
        "both": {"scales": [1, 0.1], "bias": 0, "weights": [zeros, ones]},
    }.items():
        monkeypatch.setitem(HEADS, key, value)
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", str(folder))
    monkeypatch.setattr("varicap.pipeline.presets.PROMPTED_MODEL", chat_model)

    def reads_both(name):
        judge = load_judge(name, "cpu")
        (verdict,) = judge.verdicts("a", PHOTO, ["Circle."])
        assert ("SmolVLM" in judge.signature) == (verdict.truth != 0.5)
        return verdict.truth != 0.5

    assert not reads_both(None)  # other weights than the head was fitted to
    monkeypatch.setitem(HEADS, "chat_model", digest_of(chat.norm))
    assert reads_both(None) and not reads_both(folder)

    monkeypatch.setattr("varicap.pipeline.presets.PROMPTED_MODEL", str(tmp_path / "gone"))
    with pytest.raises(VaricapError, match="o judge without it, name"):
        load_judge(None, "cpu")
