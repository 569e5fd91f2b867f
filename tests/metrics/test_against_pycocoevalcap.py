"""`varicap.compat`, and so the kernels, beside the original as a black box."""

import importlib
import json
import shutil
from importlib import import_module

import numpy as np
import pytest
import wording
from pycocotools.coco import COCO

import varicap
from varicap import VaricapError, compat

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="the original needs Java")


def original(name):
    return getattr(import_module(f"pycocoevalcap.{name.lower()}.{name.lower()}"), name)()


def annotations(captions):
    return {image: [{"caption": text} for text in texts] for image, texts in captions.items()}


def tokens(seed, images, per_image):
    untidy = wording.captions(seed, images, per_image, untidy=True)
    return compat.PTBTokenizer().tokenize(annotations(untidy))


def assert_same_scores(name, gts, res):
    results = (each.compute_score(gts, res) for each in (getattr(compat, name)(), original(name)))
    for ours, theirs in zip(*results, strict=True):
        assert type(ours) is type(theirs) and np.max(theirs) > 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["Bleu", "Rouge", "Cider"])
def test_scores(name, seed):
    assert_same_scores(name, tokens(seed, 60, None), tokens(seed + 100, 60, 1) | {0: [""]})


@needs_java
def test_meteor():
    assert_same_scores("Meteor", tokens(1, 600, None), tokens(2, 600, 1))


@needs_java
def test_tokens():
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    captions = annotations(wording.captions(0, 500, 4, untidy=True))
    assert compat.PTBTokenizer().tokenize(captions) == PTBTokenizer().tokenize(captions)


def test_the_evaluator_gives_what_score_gives(tmp_path):
    references, candidates = wording.captions(0, 9, 4), wording.captions(1, 6, 1)
    rows = [(image, text) for image, texts in references.items() for text in texts]
    document = {
        "info": {},
        "images": [{"id": image} for image in references],
        "annotations": [{"id": n, "image_id": i, "caption": c} for n, (i, c) in enumerate(rows)],
    }
    (tmp_path / "coco.json").write_text(json.dumps(document))
    coco = COCO(tmp_path / "coco.json")
    results = coco.loadRes([{"image_id": i, "caption": c} for i, (c,) in candidates.items()])
    evaluator = compat.COCOEvalCap(coco, results)
    with pytest.raises(VaricapError, match="3 images have no captions"):
        evaluator.evaluate()
    evaluator.params["image_id"] = results.getImgIds()
    evaluator.evaluate()

    expected = varicap.score(candidates, references, per_image=True)
    assert list(evaluator.eval) == [*(f"Bleu_{n}" for n in "1234"), "METEOR", "ROUGE_L", "CIDEr"]
    for name, value in evaluator.eval.items():
        assert 100 * value == pytest.approx(expected["scores"][name.lower()])
        per_image = expected["per_image"]["2"][name.lower()]
        assert 100 * evaluator.imgToEval[2][name] == pytest.approx(per_image)


@pytest.mark.parametrize("option", [None, "closest", "average", "shortest"])
def test_the_accumulating_scorers_are_the_originals(option):
    pairs = [
        ("a big dog runs on the grass", ["a big dog runs on the beach", "a dog"]),
        ("two cats", ["two cats sit on a long red sofa", "cats on a sofa"]),
    ]
    for path, name, options in (
        ("bleu.bleu_scorer", "BleuScorer", {"n": 3}),
        ("cider.cider_scorer", "CiderScorer", {}),
    ):
        results = []
        for package in ("varicap.compat", "pycocoevalcap"):
            scorer = getattr(importlib.import_module(f"{package}.{path}"), name)(**options)
            for pair in pairs:
                scorer += pair
            results.append(scorer.compute_score(option=option))
        for ours, theirs in zip(*results, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_a_number_and_its_text_are_two_images():
    gts, res = {1: ["a dog"], "1": ["two cats"]}, {"1": ["two cats"], 1: ["a cow"]}
    assert compat.Bleu(1).compute_score(gts, res)[1][0] == pytest.approx([0.5, 1])


def test_cider_d_takes_repeated_images_and_a_corpus(tmp_path):
    gts = {1: ["a dog runs"], 2: ["two cats sit"]}
    res = [{"image_id": image, "caption": ["a dog sits"]} for image in (1, 2, 1)]
    (tmp_path / "train.json").write_text(json.dumps(gts))
    _, scores = compat.CiderD(df=tmp_path / "train.json").compute_score(gts, res)
    _, expected = compat.Cider().compute_score(gts, dict.fromkeys(gts, ("a dog sits",)))
    assert scores.tolist() == expected[[0, 1, 0]].tolist() and scores[0] > 0
    with pytest.raises(VaricapError, match="pickle"):
        compat.CiderD(df="coco-train-idxs")


def test_spice_takes_the_originals_tuples(tmp_path):
    tuples = {"a dog": [["dog"]], "a red dog": [["dog"], ["dog", "red"]]}
    (tmp_path / "tuples.json").write_text(json.dumps(tuples))
    spice = compat.Spice(spice_tuples=tmp_path / "tuples.json")
    score, (image,) = spice.compute_score({1: ["a red dog"]}, {1: ["a dog"]})
    assert image == {"All": {"f": score, "pr": 1, "re": 0.5}} and score == pytest.approx(2 / 3)


def test_bleu_goes_beyond_four_words():
    corpus, _ = compat.Bleu(5).compute_score({1: ["a b c d e f"]}, {1: ["a b c d e x"]})
    assert corpus[4] == pytest.approx((5 / 6 * 4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** (1 / 5))
