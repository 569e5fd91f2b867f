"""`varicap.compat`, and so the kernels, beside the original as a black box."""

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
