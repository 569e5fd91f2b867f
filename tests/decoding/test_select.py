import itertools
import json
import random
import shutil

import numpy as np
import pytest
import tiny
import torch

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.decoding.select import Select
from varicap.decoding.selection import Pool, diversity_weight
from varicap.metrics.cider import score_groups
from varicap.metrics.diversity import BAD_ENDINGS, self_cider
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.table import MODELS
from varicap.text.vocabulary import BOUNDARY


def random_pool(seed, size):
    chance = random.Random(seed)

    def captions(count):
        return [tuple(chance.choices("abcdefg", k=chance.randint(2, 7))) for _ in range(count)]

    frequencies = DocumentFrequencies.count(captions(2) for _ in range(30))
    return list(dict.fromkeys(captions(size))), captions(9), frequencies


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("diversity", [0, 0.2, 0.5, 1])
def test_no_swap_improves_the_set_by_the_scorers_own_measures(seed, diversity):
    candidates, stand_ins, frequencies = random_pool(seed, 14)

    def accuracy(captions):
        return score_groups([captions], [stand_ins], frequencies)[0]

    def value(captions):
        spread = self_cider([captions], frequencies)[0]
        return accuracy(captions).mean() + diversity_weight(diversity) * spread

    chosen = list(map(tuple, Pool(candidates, stand_ins, frequencies).choose(4, diversity)))
    assert len(set(chosen)) == 4
    assert (np.diff(accuracy(chosen)) <= 1e-12).all()
    for kept, other in itertools.product(itertools.combinations(chosen, 3), candidates):
        if other not in chosen:
            assert value([*kept, other]) <= value(chosen) + 1e-7


@pytest.mark.parametrize("name", MODELS)
def test_captions_are_distinct_and_whole_for_every_model(name):
    model = tiny.model(name, words=["dog", "with", "a", "runs", "and", "cat"])
    for captions in Select()(model, model.encode(tiny.images()), 5, tiny.FREQUENCIES):
        assert len(set(map(tuple, captions))) == 5
        for words in captions:
            assert len(words) < model.max_length and words[-1] not in {*BAD_ENDINGS, "and"}


def test_a_model_that_repeats_itself_is_heated_until_it_gives_enough():
    model = tiny.model()
    with torch.no_grad():
        model.word_bias[BOUNDARY] = 14
        model.word_bias[2] = 7
    (captions,) = Select(pool=16)(model, model.encode(tiny.images([3])), 5, tiny.FREQUENCIES)
    assert len(set(map(tuple, captions))) == 5


def test_a_model_with_too_few_captions_gives_what_it_has_and_says_so():
    model = tiny.model(words=["dog"], max_words=3)
    with pytest.warns(VaricapWarning, match="fewer than 5"):
        (captions,) = Select()(model, model.encode(tiny.images([3])), 5, tiny.FREQUENCIES)
    assert sorted(captions) == [["dog"], ["dog", "dog"]]


def evaluate(run, **options):
    fixed = {"decoder": "select", "metrics": "cider,self_cider", "protocol": "same-captions"}
    return varicap.evaluate(run, **fixed | options)


def test_the_control_trades_accuracy_for_diversity(trained):
    low, middle, high = (
        evaluate(trained, diversity=each, split="train", max_images=30)["scores"]
        for each in (0, 0.5, 1)
    )
    assert low["self_cider"] < middle["self_cider"] < high["self_cider"]
    assert low["cider"] > high["cider"]


def test_human_is_stored_with_the_run_and_matches_the_references(scenes, trained):
    (stored,) = json.loads((trained / "calibrations.json").read_text())
    people = varicap.score(
        references=scenes.parent / "scenes/captions.json", split="val", human=True
    )
    result = evaluate(trained, diversity="human", split="val")
    assert stored["human_self_cider"] == pytest.approx(people["scores"]["self_cider"])
    assert result["decoder"]["diversity"] == stored["diversity"]
    assert result["scores"]["self_cider"] == pytest.approx(stored["human_self_cider"], abs=1)


def test_selection_cannot_see_the_references(scenes, trained, tmp_path):
    source = json.loads((scenes.parent / "scenes/captions.json").read_text())
    for image in source["images"]:
        if image["split"] == "test":
            image["sentences"] = [{"raw": f"a crimson wedge {image['filename']}"}] * 5
    (tmp_path / "other.json").write_text(json.dumps(source))
    other = tmp_path / "dataset"
    varicap.prepare(
        tmp_path / "other.json",
        images=scenes.parent / "scenes",
        encoder="pixels",
        grid=3,
        out=other,
    )
    results = []
    for dataset in (scenes, other):
        run = shutil.copytree(trained, tmp_path / f"run{len(results)}")
        (run / "calibrations.json").unlink()  # nor may the calibration see them
        scores = evaluate(run, dataset=dataset, diversity="human", captions_out=run / "out.json")
        results.append((scores["scores"]["cider"], (run / "out.json").read_text()))
    assert results[0][1] == results[1][1]
    assert results[0][0] != results[1][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"diversity": 2}, "diversity must be at most 1"),
        ({"diversity": "people"}, "a finite number or 'human'"),
        ({"pool": 3}, "A pool of 3 cannot give 5"),
        ({"temperature": 0.5}, "applies only to --decoder sample"),
    ],
)
def test_mistakes(options, message, trained):
    with pytest.raises(VaricapError, match=message):
        evaluate(trained, **options)
