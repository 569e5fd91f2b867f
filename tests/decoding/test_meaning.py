"""Comparing captions by meaning, in `select`, `caption` and `score`."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import varicap
from varicap import VaricapError
from varicap.core.sentence_model import SentenceEncoder, sentence_encoder
from varicap.scoring.metrics.diversity import vendi

TEXT = "A man rides a red bike down the street."
SAME = "Some guy cycles along one road on his crimson bicycle."
MORE = "A man rides a red bike past a bakery in heavy rain."
CAT = "A cat sleeps on the sofa."
MEANINGS = {TEXT: [1, 0, 0], SAME: [1, 0, 0], MORE: [0.7, 0.51**0.5, 0], CAT: [0, 0, 1]}
GERMAN = ["Ein Hund läuft über die Wiese.", "Zwei Männer sitzen auf einer Bank."]


@pytest.fixture
def known_meanings(monkeypatch):
    def encoder(texts):
        return np.array([MEANINGS[each] for each in texts], float)

    monkeypatch.setattr("varicap.pipeline.comparison.load_sentence_encoder", lambda **_: encoder)


def chosen(pool, n, **options):
    return varicap.select({"x": pool}, n, **options)[0]["captions"]


@pytest.mark.parametrize("diversity", [0.4, 1])
def test_a_new_fact_beats_a_paraphrase(diversity, known_meanings):
    pool = [TEXT] * 4 + [SAME, MORE] * 2
    assert chosen(pool, 2, diversity=1, compare="words") == [TEXT, SAME]
    assert MORE in chosen(pool, 2, diversity=diversity, compare="meaning")


def test_the_captions_of_many_images_are_embedded_together(tiny_meaning, monkeypatch):
    said = ["a red circle", "a circle", "a red cross", "a cross above a circle", "a blue square"]
    pools = {str(n): [f"{each} {'above ' * n}" for each in said] for n in range(3)}
    options = {"n": 2, "compare": "meaning", "diversity": 1}
    alone = [varicap.select({image: own}, **options)[0] for image, own in pools.items()]
    sizes, embed = [], SentenceEncoder.__call__
    monkeypatch.setattr(
        SentenceEncoder, "__call__", lambda *x: sizes.append(len(x[1])) or embed(*x)
    )
    assert varicap.select(pools, **options) == alone and sizes == [15]


def test_vendi_counts_the_different_captions():
    assert vendi(np.eye(4)) == pytest.approx(4) and vendi(np.ones((4, 4))) == pytest.approx(1)
    assert vendi(np.kron(np.eye(2), np.ones((3, 3)))) == pytest.approx(2)
    assert vendi(np.array([[1, 0.5], [0.5, 1]])) == pytest.approx(0.75**-0.75 * 0.25**-0.25)


def test_an_embedding_is_the_mean_of_its_tokens(tiny_meaning, sentence_models):
    texts = ["a red circle", "two big crosses above a box", "a red square"]
    tokens = transformers.AutoTokenizer.from_pretrained(sentence_models[0])(
        texts, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(sentence_models[0])(**tokens)[0]
    means = torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))
    encode = sentence_encoder(english=True)
    assert encode(texts) == pytest.approx(means.numpy(), abs=1e-5)
    one, other = encode(["a box " * 400 + end * 100 for end in ("red ", "two ")])
    assert one @ other < 0.9999  # the end of a long text counts
    assert np.isfinite(encode(["", "half an emoji \ud83d"])).all()


def test_vendi_is_scored_with_its_model_in_the_signature(tiny_meaning, sentence_models):
    sets = {"a": [TEXT, TEXT.rstrip(".")], "b": [TEXT, CAT, MORE], "c": [CAT]}
    result = varicap.score(sets, metrics="vendi", per_image=True)
    same, varied, alone = (each["vendi"] for each in result["per_image"].values())
    assert same == pytest.approx(1, abs=1e-4) == alone and 1.05 < varied < 3
    assert result["scores"]["vendi"] == pytest.approx((same + varied + alone) / 3)
    assert f"embeddings:{sentence_models[0]}|" in result["signature"]
    people = varicap.score(references={"b": sets["b"]}, human=True, metrics="vendi")
    assert people["scores"]["vendi"] == pytest.approx(varied)
    other = varicap.score({"a": GERMAN}, metrics="vendi")
    assert f"embeddings:{sentence_models[1]}|" in other["signature"]
    assert "vendi" not in varicap.score({"a": [TEXT, CAT], "b": [MORE, SAME]})["scores"]


def test_a_missing_model_is_named(tiny_meaning, tmp_path, monkeypatch):
    monkeypatch.setattr("varicap.core.sentence_model.MULTILINGUAL_MODEL", str(tmp_path))
    assert chosen([TEXT, CAT], 2, compare="meaning")  # which needs only the English one
    assert chosen(GERMAN, 2)
    with pytest.raises(VaricapError, match=r'could not be fetched.*compare="words"'):
        chosen(GERMAN, 2, compare="meaning")


def test_a_model_compares_words_unless_meaning_is_named(tiny_meaning, trained):
    def captions(**options):
        return varicap.load(trained, **options).caption(Image.new("RGB", (32, 32)), diversity=1)

    assert captions() == captions(compare="words") != captions(compare="meaning")


def test_a_calibration_for_words_does_not_pass_for_meaning(tiny_meaning, trained):
    words, meaning = (
        varicap.load(trained, compare=each)
        .recipe(options={"diversity": "human"})
        .selection.diversity
        for each in ("words", "meaning")
    )
    assert isinstance(words, float) and meaning == "human"


@pytest.mark.hub
def test_the_real_models(real_data):
    assert MORE in chosen([TEXT] * 4 + [SAME, MORE] * 2, 2, compare="meaning")
    sets = {
        "same": ["一只狗在草地上奔跑。", "草地上有一只狗在跑。"],
        "other": ["一只狗。", "红色的电脑。"],
    }
    scores = varicap.score(sets, metrics="vendi", per_image=True)["per_image"]
    assert scores["same"]["vendi"] < 1.2 and scores["other"]["vendi"] > 1.8
