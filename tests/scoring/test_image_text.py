import json
import warnings

import numpy as np
import pytest
import tiny_image_text
import torch
import transformers
from local_server import serving
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

import varicap
from varicap import VaricapError, VaricapWarning

CANDIDATES = {"test-0000": ["A Dog.", "a red box"], "test-0001": ["a cat", "two"]}
REFERENCES = {"test-0000.png": ["a cow", "a dog runs"], "test-0001.png": ["one", "a big cat"]}


@pytest.fixture(scope="module", params=["CLIP", "Siglip"])
def model(request, tmp_path_factory):
    return tiny_image_text.save(tmp_path_factory.mktemp(request.param), request.param)


@torch.no_grad()
def by_definition(folder, photo, caption, references):
    """One text at a time, through the model's whole `forward`."""
    network = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    images = AutoImageProcessor.from_pretrained(folder, backend="pil")
    pixels, is_clip = images(Image.open(photo), return_tensors="pt"), "CLIP" in folder.name

    def embed(text):
        padding = (
            {} if is_clip else {"padding": "max_length", "max_length": tiny_image_text.LONGEST}
        )
        text = f"A photo depicts {text}" if is_clip else text.lower().removesuffix(".")
        return network(tokenizer(text, return_tensors="pt", **padding)["input_ids"], **pixels)

    own = embed(caption)
    cosine = float(own.text_embeds @ own.image_embeds.T)
    score = 2.5 * max(cosine, 0) if is_clip else cosine
    nearest = max(float(own.text_embeds @ embed(each).text_embeds.T) for each in references)
    return score, 2 / (1 / score + 1 / nearest) if min(score, nearest) > 0 else 0


def test_the_scores_follow_their_definitions(model, scenes):
    photos = scenes.parent / "scenes"
    result = varicap.score(CANDIDATES, REFERENCES, images=photos, image_text_model=model)
    expected = 100 * np.mean(
        [
            by_definition(model, photos / name, caption, references)
            for (name, references), own in zip(REFERENCES.items(), CANDIDATES.values(), strict=True)
            for caption in own
        ],
        axis=0,
    )
    assert expected.all()
    assert [result["scores"][key] for key in ("image_text", "ref_image_text")] == pytest.approx(
        expected, abs=1e-3
    )
    assert f"image_text:{model}" in result["signature"]


def test_people_are_scored_against_the_others(model, scenes):
    options = {
        "images": scenes.parent / "scenes",
        "image_text_model": model,
        "metrics": "ref_image_text",
    }
    rounds = [
        varicap.score(
            {k: v[slot] for k, v in REFERENCES.items()},
            {k: v[1 - slot] for k, v in REFERENCES.items()},
            **options,
        )["scores"]["ref_image_text"]
        for slot in (0, 1)
    ]
    people = varicap.score(references=REFERENCES, human=True, **options)
    assert people["scores"]["ref_image_text"] == pytest.approx(np.mean(rounds), abs=1e-3)


def test_a_cut_caption_and_a_missing_photo_are_named(model, scenes):
    options = {
        "images": scenes.parent / "scenes",
        "image_text_model": model,
        "metrics": "image_text",
    }
    with pytest.warns(VaricapWarning, match="1 caption was cut"):
        varicap.score(CANDIDATES | {"test-0002": ["a dog " * 40, "a"]}, **options)
    with pytest.raises(VaricapError, match="no photo, or several, for 'gone'"):
        varicap.score(CANDIDATES | {"gone": ["a dog"]}, **options)
    with pytest.raises(VaricapError, match="needs the photos"):
        varicap.score(CANDIDATES, metrics="image_text")


def test_evaluate_looks_at_the_datasets_photos(model, scenes, trained, tmp_path):
    options = {"metrics": "image_text", "image_text_model": model}
    with warnings.catch_warnings(action="ignore"):
        result = varicap.evaluate(
            trained, max_images=2, captions_out=tmp_path / "c.json", **options
        )
        again = varicap.score(tmp_path / "c.json", images=scenes.parent / "scenes", **options)
    assert result["scores"] == pytest.approx(again["scores"])


def test_select_counts_the_photo(model, scenes):
    pool = ["dog", "cat", "box", "two", "red"]  # which agree with one another equally
    options = {"images": scenes.parent / "scenes", "image_text_model": model}
    each = [
        by_definition(model, options["images"] / "test-0000.png", text, ["a"])[0] for text in pool
    ]
    (result,) = varicap.select({"test-0000": pool}, 5, **options)
    assert (
        result["captions"] == [pool[i] for i in np.argsort(-np.array(each), kind="stable")] != pool
    )


@pytest.mark.filterwarnings("ignore:.* cut to fit", "error:Accuracy needs")
def test_caption_counts_the_photo(model, scenes, trained):
    photo, options = scenes.parent / "scenes/test-0000.png", {"n": 4, "pool": 4, "scores": True}
    (without,) = varicap.load(trained).caption(photo, **options)
    looking = varicap.load(trained, image_text=True, image_text_model=model)
    (result,) = looking.caption(photo, **options)
    before = dict(zip(without["captions"], without["scores"], strict=True))
    after = dict(zip(result["captions"], result["scores"], strict=True))
    assert after.keys() & before.keys()
    for text in after.keys() & before.keys():
        fit = varicap.score(
            {photo.name: text},
            images=photo.parent,
            image_text_model=model,
            metrics="image_text",
        )["scores"]["image_text"]
        assert after[text] - before[text] == pytest.approx(3 * fit, abs=1e-2)
    assert result["scores"] != without["scores"]


def test_a_servers_captions_are_counted_against_the_photo(model, scenes, monkeypatch):
    pool = ["dog", "cat", "box", "two", "red"]
    reply = {"choices": [{"finish_reason": "stop", "message": {"content": t}} for t in pool]}
    photo = scenes.parent / "scenes/test-0000.png"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    answer = 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()
    with serving(lambda *_: answer) as url:
        served = varicap.load("m", server=url, image_text=True, image_text_model=model)
        (result,) = served.caption(photo, pool=5, style="plain")
    fits = np.array([by_definition(model, photo, text, ["a"])[0] for text in pool])
    assert result["captions"] == [pool[i] for i in np.argsort(-fits, kind="stable")] != pool


def test_image_text_is_refused_where_it_would_do_nothing(model, scenes, trained):
    with pytest.raises(VaricapError, match="Pass image_text=True"):
        varicap.load(trained, image_text_model=model)
    looking = varicap.load(trained, image_text=True, image_text_model=model)
    with pytest.raises(VaricapError, match="Only select chooses"):
        looking.caption(scenes.parent / "scenes/test-0000.png", decoder="beam")
