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
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.prefix_tree import draw_pool
from varicap.models.decoding.sampling import Greedy
from varicap.models.decoding.table import make_decoding
from varicap.models.table import MODELS
from varicap.pipeline.draft import Draft
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.pipeline.selection.candidates import usable
from varicap.pipeline.selection.function_words import function_word_frequencies
from varicap.pipeline.selection.pool import Pool
from varicap.pipeline.selection.similarity import WordSimilarity
from varicap.scoring.metrics.cider import score_groups
from varicap.scoring.metrics.content import informative_words, true_content
from varicap.scoring.metrics.diversity import BAD_ENDINGS, self_cider
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.caption import BOUNDARY, Caption, Samples, Verdict
from varicap.text.tokenizer import tokenize


def written(model, memory, n, **options):
    return make_decoding("select", n, options).decoder(model, memory, Request(n))


def selected(model, memory, n, **options):
    samples, selection = (
        written(model, memory, n, **options),
        make_decoding("select", n, options).selection,
    )
    pipeline = build_pipeline(
        Recipe(frequencies=tiny.FREQUENCIES, selection=selection, keeps_flawed=True, n=n)
    )
    return [each.captions for each in pipeline(Draft(0, samples=each) for each in samples)]


def random_pool(seed, size, words="abcdefg"):
    chance = random.Random(seed)

    def captions(count):
        return [tuple(chance.choices(words, k=chance.randint(2, 7))) for _ in range(count)]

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
        return accuracy(captions).mean() + 8 * diversity**2 * spread

    ours, theirs = tiny.captions([candidates, stand_ins])
    pool = Pool(Samples(ours, theirs, False), WordSimilarity(frequencies), 0, 0)
    chosen = [each.words for each in pool.choose(4, diversity)]
    assert len(set(chosen)) == 4
    assert (np.diff(accuracy(chosen)) <= 1e-12).all()
    for kept, other in itertools.product(itertools.combinations(chosen, 3), candidates):
        if other not in chosen:
            assert value([*kept, other]) <= value(chosen) + 1e-7


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("diversity", [0.4, 0.9])
def test_no_swap_improves_a_judged_set_by_the_manuals_sum(seed, diversity):
    words = ["the", "with", "a", "dog", "red", "ball", "runs", "grass", "view"]
    candidates, _, frequencies = random_pool(seed, 14, words)
    chances = np.random.default_rng(seed).uniform(0.4, 0.9, len(candidates))

    def value(members):
        captions = [candidates[i] for i in members]
        named = [informative_words(each) for each in captions]
        repeats = sum(
            bool(a & b) and (a <= b or b <= a) for a, b in itertools.combinations(named, 2)
        )
        said = diversity * (1.5 * true_content(captions, chances[members]) - 4 * repeats)
        merits = pool.estimates[members] - 4 * (1 - chances[members])
        return merits.mean() + 8 * diversity**2 * self_cider([captions], frequencies)[0] + said / 4

    (ours,) = tiny.captions([candidates])
    judged = [c._replace(verdict=Verdict(p)) for c, p in zip(ours, chances, strict=True)]
    pool = Pool(Samples(ours, ours), WordSimilarity(frequencies), coverage=1).revised(judged)
    chosen = [candidates.index(tuple(each.words)) for each in pool.choose(4, diversity)]
    others = set(range(len(candidates))) - set(chosen)
    for kept, other in itertools.product(itertools.combinations(chosen, 3), others):
        assert value([*kept, other]) <= value(chosen) + 1e-7


@pytest.mark.parametrize("name", MODELS)
def test_captions_are_distinct_and_whole_for_every_model(name):
    model = tiny.model(name, words=["dog", "with", "a", "runs", "and", "cat"])
    for captions in selected(model, model.encode(tiny.images()), 5):
        assert len(set(captions)) == 5
        for words in map(str.split, captions):
            assert len(words) < model.max_length and words[-1] not in {*BAD_ENDINGS, "and"}


def test_a_model_that_repeats_itself_is_heated_until_it_gives_enough():
    model = tiny.model()
    with torch.no_grad():
        model.word_bias[BOUNDARY] = 14
        model.word_bias[2] = 7
    (captions,) = selected(model, model.encode(tiny.images([3])), 5, pool=16)
    assert len(set(captions)) == 5


def test_a_model_with_too_few_captions_gives_what_it_has_and_says_so():
    model = tiny.model(words=["dog"], max_words=3)
    with pytest.warns(VaricapWarning, match="fewer than 5"):
        (captions,) = selected(model, model.encode(tiny.images([3])), 5)
    assert sorted(captions) == ["dog", "dog dog"]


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
        ({"temperature": 0.5}, "applies only to the decoder sample"),
    ],
)
def test_mistakes(options, message, trained):
    with pytest.raises(VaricapError, match=message):
        evaluate(trained, **options)


def pool_of(*texts, coverage=0.0, fluency=0.0, log_probabilities=None):
    drawn = [
        Caption(text, text.split(), (log_probabilities or {}).get(text, -1.0)) for text in texts
    ]
    similarity = WordSimilarity(function_word_frequencies())
    return Pool(Samples(usable(drawn), drawn), similarity, coverage, fluency)


def texts(captions):
    return [each.text for each in captions]


def test_a_sample_does_not_vote_for_itself():
    pool = pool_of("dogs run very fast", "cats sit quite still", "cats sit quite still")
    assert pool.estimates == pytest.approx([0, 5])


def test_coverage_prefers_new_content_to_a_rewording():
    drawn = ["a dog runs"] * 4 + ["the dog is running"] * 3 + ["a dog with a red ball"] * 2
    plain, covering = pool_of(*drawn), pool_of(*drawn, coverage=5)
    assert texts(plain.choose(2, 0.01)) == ["a dog runs", "the dog is running"]
    assert texts(covering.choose(2, 0.01)) == ["a dog runs", "a dog with a red ball"]


def test_fluency_holds_back_an_unlikely_sentence():
    drawn = ["dog a the runs"] * 3 + ["a cat sits still"] * 2
    known = {"dog a the runs": -60.0}
    for fluency, best in ((0, drawn[0]), (0.3, drawn[-1])):
        pool = pool_of(*drawn, fluency=fluency, log_probabilities=known)
        assert texts(pool.choose(1, 0)) == [best]


@pytest.mark.parametrize("size", [30, 200])
@pytest.mark.parametrize("target", [0.75, 0.9])
def test_a_set_can_aim_at_a_self_cider_whatever_the_pool(size, target):
    reached = []
    for seed in range(10):
        candidates, stand_ins, frequencies = random_pool(seed, size)
        near = [(*candidates[0], word) for word in "abcdefg"]  # rewordings, which agree most
        ours, theirs = tiny.captions([list(dict.fromkeys(near + candidates)), near + stand_ins])
        pool = Pool(Samples(ours, theirs, False), WordSimilarity(frequencies), 0, 0)
        chosen = [each.words for each in pool.choose_as_varied_as(5, target)]
        reached.append(self_cider([chosen], frequencies)[0])
    assert np.mean(reached) == pytest.approx(target, abs=0.03)


def test_repeats_headings_and_fragments_are_no_candidates():
    drawn = ["on my computer", "On my computer !!!", "# A heading", "a dog with", "a cat"]
    captions = [Caption(text, tokenize(text)) for text in drawn]
    cut_off = Caption("a bird", ["a", "bird"], complete=False)
    assert [each.text for each in usable([*captions, cut_off])] == ["on my computer", "a cat"]


def test_a_last_full_stop_makes_no_other_caption():
    drawn = ["a van on Elm Rd.", "a van on Elm Rd", "a flag of the U.S.", "a flag of the U.S"]
    assert [e.text for e in usable([Caption(text, tokenize(text)) for text in drawn])] == drawn[::2]


def test_stand_ins_ask_for_a_separate_draw(monkeypatch):
    model, sizes = tiny.model(), []

    def counted(model, memory, temperatures, request):
        sizes.append((len(temperatures), float(temperatures.mean().round(decimals=1))))
        return draw_pool(model, memory, temperatures, request)

    monkeypatch.setattr("varicap.models.decoding.pool_sampler.draw_pool", counted)
    memory = model.encode(tiny.images([3]))
    (one,) = written(model, memory, 2, pool=60, pool_temperature=2)
    (two,) = written(
        model, memory, 2, pool=60, pool_temperature=2, stand_ins=7, stand_in_temperature=3
    )
    assert one.exclude_own_vote and not two.exclude_own_vote
    assert sizes == [(60, 2), (7, 3), (60, 2)]


def test_a_calibration_serves_only_the_selection_that_it_was_measured_for(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    (stored,) = json.loads((run / "calibrations.json").read_text())
    (run / "calibrations.json").write_text(json.dumps([stored | {"diversity": 0.123}]))
    found = [
        evaluate(run, diversity="human", max_images=2, **options)["decoder"]["diversity"]
        for options in ({}, {"coverage": 0.5}, {"stand_ins": 32}, {"n": 4})
    ]
    assert found[0] == 0.123 and 0.123 not in found[1:]


def test_the_greedy_caption_is_in_the_pool(monkeypatch):
    model, drawn = tiny.model(), []
    memory = model.encode(tiny.images([3]))
    monkeypatch.setattr(
        "varicap.models.decoding.pool_sampler.usable", lambda each: drawn.extend(each) or each
    )
    written(model, memory, 1, pool=4, pool_temperature=50)
    assert drawn[0].words == tiny.decode(Greedy(), model, memory, 1)[0][0].words


def test_a_second_draw_gives_every_stand_in_its_vote():
    caption = Caption("dogs run very fast", ["dogs", "run", "very", "fast"])
    samples = Samples([caption], [caption], exclude_own_vote=False)
    assert WordSimilarity(function_word_frequencies()).agreement(samples) == pytest.approx([10])
