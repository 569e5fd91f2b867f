import json
import math
import random
import re
import warnings

import numpy as np
import pytest
import wording

import varicap
from varicap import Scorer, VaricapError, VaricapWarning
from varicap.scoring import keys

REFERENCES = wording.captions(0, 40, 5)
SETS = wording.captions(1, 40, 3)
pytestmark = pytest.mark.filterwarnings("ignore:METEOR and SPICE are defined")


def scores(candidates, references=REFERENCES, **options):
    return varicap.score(candidates, references, **options)["scores"]


def slot(sets, number):
    return {image: captions[number] for image, captions in sets.items()}


def test_accuracy_is_the_mean_over_slots_and_oracle_the_best_per_image():
    slots = [varicap.score(slot(SETS, n), REFERENCES, per_image=True) for n in range(3)]
    together = scores(SETS)
    for key in keys.COCO:
        assert together[key] == pytest.approx(np.mean([each["scores"][key] for each in slots]))
        best = [max(each["per_image"][str(image)][key] for each in slots) for image in SETS]
        assert together[f"oracle_{key}"] == pytest.approx(np.mean(best))


def test_mbleu_is_each_slot_against_the_others():
    rounds = [
        scores(slot(SETS, n), {image: each[:n] + each[n + 1 :] for image, each in SETS.items()})
        for n in range(3)
    ]
    for order in "1234":
        expected = np.mean([each[f"bleu_{order}"] for each in rounds])
        assert scores(SETS, None)[f"mbleu_{order}"] == pytest.approx(expected)
    people = varicap.score(references=SETS, human=True)["scores"]
    for key in keys.COCO:
        assert people[key] == pytest.approx(np.mean([each[key] for each in rounds]))


def test_counts_of_words_and_captions():
    sets = {1: ["A dog runs.", "a dog runs", "a cat with"], 2: ["birds fly", "fish", "fish swim"]}
    found = scores(sets, None, training_captions=["Fish.", "a cat with"])
    expected = {
        "unique": 100 * (2 / 3 + 1) / 2,
        "div_1": 100 * (5 / 9 + 4 / 5) / 2,
        "div_2": 100 * (4 / 9 + 2 / 5) / 2,
        "novel": 100 * 3 / 6,
        "vocabulary_size": 9,
        "mean_length": 14 / 6,
        "bad_endings": 100 / 6,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_self_cider_by_hand():
    def self_cider(*captions, **options):
        corpus = {1: "x", 2: "y"}  # so that every n-gram weighs the same
        result = scores({1: captions}, None, metrics="self_cider", corpus=corpus, **options)
        return result["self_cider"] / 100

    def of_two(similarity):
        return math.log2(1 + math.sqrt((1 - similarity) / (1 + similarity)))

    assert self_cider("b c d e", "b c d e", "b c d e") == 0
    assert self_cider("b c d e", "f g h i", "j k l m") == pytest.approx(1)
    cosine = (4 / 20**0.5 + 3 / 12**0.5 + 2 / 6**0.5 + 1 / 2**0.5) / 4
    assert self_cider("b c d e", "b c d e f") == pytest.approx(of_two(cosine))
    penalised = self_cider("b c d e", "b c d e f", self_cider_kernel="cider-d")
    assert penalised == pytest.approx(of_two(cosine * math.exp(-1 / 72)))


def test_the_signature_states_what_the_scores_depend_on():
    assert re.fullmatch(
        r"tokenizer:ptb\|df:references\(40\)\|kernel:cosine\|n:3\|protocol:same-captions"
        rf"\|references:\w{{8}}\|version:{varicap.__version__}",
        varicap.score(SETS, REFERENCES, metrics="cider")["signature"],
    )
    assert "df:candidates(40)" in varicap.score(SETS)["signature"]
    assert "df:corpus(9)" in varicap.score(SETS, corpus=wording.captions(2, 9, 2))["signature"]
    assert "leave-one-out" in varicap.score(references=SETS, human=True)["signature"]


@pytest.mark.parametrize("character", "\r\n\x0b\x0c\u2028\u2029\x85")
def test_a_line_break_in_a_caption_is_a_space(character):
    broken = SETS | {0: [caption.replace(" ", character) for caption in SETS[0]]}
    assert scores(broken) == scores(SETS)


def test_other_data_of_the_same_size_changes_the_signature_and_other_names_do_not():
    def signature(sets=SETS, references=REFERENCES, **options):
        return varicap.score(sets, references, **options)["signature"]

    one, other = wording.captions(2, 9, 2), wording.captions(3, 9, 2)
    assert signature(corpus=one) != signature(corpus=other)
    assert signature(training_captions=one) != signature(training_captions=other)
    assert signature() != signature(references=REFERENCES | {3: ["a quince"]})
    renamed = (
        {f"x{key}": each[key][::-1] for key in reversed(each)} for each in (SETS, REFERENCES)
    )
    assert signature() == signature(*renamed)


def test_candidates_can_be_scored_against_the_references_that_people_get():
    references = {image: each[:3] for image, each in wording.captions(5, 40, 3).items()}
    metrics = "bleu_2,rouge_l,cider"
    rounds = [
        varicap.score(SETS, {i: t[:k] + t[k + 1 :] for i, t in references.items()}, metrics=metrics)
        for k in range(3)
    ]
    alike = varicap.score(SETS, references, metrics=metrics, human=True)
    assert alike["scores"] == pytest.approx(
        {key: sum(each["scores"][key] for each in rounds) / 3 for key in metrics.split(",")}
    )
    assert "protocol:one-reference-out" in alike["signature"]


@pytest.mark.parametrize(
    ("texts", "tokenizer"),
    [
        (["白い猫が寝る", "黒い猫が寝る"], "characters"),
        (["两只猫", "三只猫"], "characters"),
        (["两 只 小猫", "三 只 小猫"], "ptb"),
        (["a sign that says 出口", "a sign that says 入口"], "ptb"),
    ],
)
def test_the_script_chooses_the_tokenizer(texts, tokenizer, recwarn):
    result = varicap.score(texts[:1], texts[1:], metrics="bleu_1")
    assert result["signature"].startswith(f"tokenizer:{tokenizer}|")
    assert result["scores"]["bleu_1"] > 60 and not recwarn


def test_one_image_has_no_cider_unless_there_is_a_corpus(recwarn):
    with pytest.warns(VaricapWarning, match="only one image.*`corpus`"):
        assert not {"cider", "self_cider"} & scores({3: SETS[3]}).keys()
    among_all = varicap.score(SETS, REFERENCES, per_image=True)["per_image"]["3"]["cider"]
    assert scores({3: SETS[3]}, corpus=REFERENCES)["cider"] == pytest.approx(among_all)
    assert among_all > 0 and not recwarn


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
@pytest.mark.parametrize("seed", range(12))
def test_ragged_and_empty_captions_give_finite_scores_in_any_order(seed):
    chance = random.Random(seed)
    references = wording.captions(seed, 6, None, untidy=True) | {1: ["...", ""]}
    candidates = wording.captions(seed + 50, chance.randint(1, 6), None, untidy=True)
    candidates[0] = chance.choice([[""], ["", "."], ["dog"]])
    result = varicap.score(candidates, references, per_image=True, bootstrap=100)
    json.dumps(result, allow_nan=False)
    assert all(value >= 0 for value in result["scores"].values())
    reordered = {str(image): candidates[image] for image in reversed(candidates)}
    assert varicap.score(reordered, references, per_image=True, bootstrap=100) == result


def test_every_image_weighs_the_same_however_many_captions_it_has():
    singles = slot(SETS, 0)
    repeated = {image: [caption] * (1 + image % 3) for image, caption in singles.items()}
    wanted = {"metrics": "cider,rouge_l"}
    assert scores(repeated, **wanted) == pytest.approx(scores(singles, **wanted))


def test_ids_that_do_not_match_are_counted_and_named():
    with pytest.raises(VaricapError, match=r"2 of the 3 images .* '77', 'x.jpg'"):
        scores({1: "a dog", 77: "a cat", "x.jpg": "a car"})


def test_without_meteors_data_the_other_scores_remain(monkeypatch):
    monkeypatch.setattr("varicap.scoring.metrics.meteor.data.find_spec", lambda _: None)
    with pytest.warns(VaricapWarning, match="pip install pycocoevalcap"):
        found = scores(SETS)
    assert "cider" in found and "meteor" not in found


def test_other_languages_are_warned_of():
    german = {n: f"ein hund läuft über wiese nummer {n}" for n in range(20)}
    with pytest.warns(VaricapWarning, match="defined for English"):
        found = scores(german, german)
    assert found["bleu_4"] == pytest.approx(100) and "meteor" not in found


def test_rewards_are_the_scores_of_single_captions():
    scorer = Scorer(REFERENCES, metrics="cider")
    per_image = scorer.score(slot(SETS, 0), per_image=True)["per_image"]
    images = np.array([4, 2, 4])
    captions = [SETS[image][0] for image in images]
    rewards = scorer.rewards(images, captions, count_end=False)
    assert 100 * rewards == pytest.approx([per_image[str(image)]["cider"] for image in images])
    assert (scorer.rewards(images, captions, count_end=False, best_reference=True) > rewards).all()


def test_counting_the_end_penalises_a_caption_that_stops_short():
    scorer = Scorer({1: "a man rides a horse with a hat", 2: "cats sleep"})
    counted, ignored = (
        scorer.rewards([1], ["a man rides a horse with a"], count_end=each)
        for each in (True, False)
    )
    assert counted < ignored


def test_an_interval_is_as_wide_as_the_standard_error_says():
    sets, references = wording.captions(1, 300, 1), wording.captions(0, 300, 3)
    result = varicap.score(sets, references, metrics="rouge_l", per_image=True, bootstrap=2000)
    values = [image["rouge_l"] for image in result["per_image"].values()]
    margin = 1.96 * np.std(values) / len(values) ** 0.5
    expected = [np.mean(values) - margin, np.mean(values) + margin]
    assert result["intervals"]["rouge_l"] == pytest.approx(expected, abs=0.15 * margin)


def test_the_paired_test_tells_a_better_system_from_an_equal_one():
    def against(baseline):
        return varicap.score(SETS, REFERENCES, baseline=baseline, metrics="bleu_2,cider")[
            "baseline"
        ]

    assert against(SETS)["p_values"] == {"bleu_2": 1, "cider": 1}
    assert min(against(wording.captions(2, 40, 3))["p_values"].values()) > 0.05
    mismatched = against({image: SETS[(image + 1) % 40] for image in SETS})
    assert max(mismatched["p_values"].values()) < 0.002
    assert 0 < mismatched["intervals"]["cider"][0] < mismatched["differences"]["cider"]


@pytest.mark.parametrize("images", [2, 6])
def test_few_images_seem_no_surer_than_they_are(images):
    def p_value(seed):
        one, other = (slot(wording.captions(seed + each, images, 1), 0) for each in (10, 1000))
        test = varicap.score(one, baseline=other, metrics="mean_length", bootstrap=400)
        return test["baseline"]["p_values"]["mean_length"]

    with warnings.catch_warnings(action="ignore"):
        assert sum(p_value(seed) < 0.05 for seed in range(200)) <= (13 if images > 2 else 0)


def test_sets_of_unlike_size_are_compared_in_accuracy_alone():
    with pytest.warns(VaricapWarning, match="have 3 and 2 captions"):
        result = varicap.score(SETS, REFERENCES, baseline=wording.captions(2, 40, 2), tradeoff=True)
    compared = result["baseline"]["differences"].keys()
    assert "cider" in compared and not compared & {"self_cider", "oracle_cider", "div_1"}
    assert "tcr" not in result["tradeoff"]


def test_a_baseline_may_spell_its_images_in_another_way():
    ours, theirs = ({f"{top}{i}.jpg": each for i, each in SETS.items()} for top in ("", "photos/"))
    result = varicap.score(ours, baseline=theirs, metrics="self_cider")
    assert result["baseline"]["differences"] == {"self_cider": 0}


def test_the_trade_off_uses_the_scores_of_both_systems_and_of_people():
    def point(result):
        return result["scores"]["cider"], result["scores"]["self_cider"]

    before = wording.captions(2, 40, 3)
    result = varicap.score(SETS, REFERENCES, baseline=before, tradeoff=True)
    people = point(varicap.score(references=REFERENCES, human=True))
    earlier = point(varicap.score(before, REFERENCES))
    assert result["tradeoff"]["tpr"] == varicap.tradeoff_profit_rate(point(result), people)
    assert result["tradeoff"]["tcr"] == varicap.tradeoff_conversion_rate(earlier, point(result))


def test_complex_pearson_is_numpys_on_standardised_parts():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 50, 2)) * [30, 2] + [80, 88]
    ours += theirs
    z, w = ((each - theirs.mean(0)) / theirs.std(0) @ [1, 1j] for each in (ours, theirs))
    assert varicap.complex_pearson(ours, theirs) == pytest.approx(abs(np.corrcoef(z, w)[0, 1]))
