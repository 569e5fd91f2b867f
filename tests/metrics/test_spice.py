import importlib.util

import pytest

import varicap
from varicap import VaricapError

TUPLES = {
    "red car on road": [["car", "road", "on"], ["car", "red"], ["car"], ["road"]],
    "big automobile": [["automobile", "big"], ["automobile"]],
    "large car and zebra": [["car", "large"], ["car"], ["zebra"]],
    "road on car": [["road", "car", "on"], ["road"], ["car"]],
}
REFERENCES = {1: ["red car on road", "big automobile"]}  # five tuples, once the synonyms merge


def scores(candidates, metrics, **options):
    return varicap.score({1: candidates}, REFERENCES, metrics=metrics, **options)["scores"]


def test_synonyms_match_and_an_invented_object_costs_precision():
    found = scores(["large car and zebra"], "spice", spice_tuples=TUPLES)
    assert found == pytest.approx({"spice": 50, "spice_precision": 200 / 3, "spice_recall": 40})


def test_allspice_merges_the_candidates_and_a_relation_has_a_direction():
    found = scores(["large car and zebra", "road on car"], "allspice", spice_tuples=TUPLES)
    assert found == pytest.approx({"allspice": 60, "allspice_precision": 60, "allspice_recall": 60})


def test_another_parser_gives_only_the_approximate_name():
    def parser(texts):
        return [TUPLES[text] for text in texts]

    assert scores(["road on car"], "spice_approx", spice_parser=parser)["spice_approx"] == 50
    with pytest.raises(VaricapError, match="original parser's tuples"):
        scores(["road on car"], "spice", spice_parser=parser)
    with pytest.raises(VaricapError, match="lacks 1 captions: 'a boat'"):
        scores(["A boat."], "spice", spice_tuples=TUPLES)


@pytest.mark.skipif(not importlib.util.find_spec("en_core_web_sm"), reason="needs spaCy's model")
def test_the_rules_on_spacy():
    from varicap.metrics.spice.parsers import load_spacy_parser

    (found,) = load_spacy_parser()(["two brown dogs are chasing a ball in front of a house"])
    expected = {("dog",), ("ball",), ("dog", "brown"), ("dog", "two"), ("dog", "ball", "chase")}
    assert expected <= set(found)
    assert any(
        parts[1:] in (("house", "chase in front of"), ("house", "in front of")) for parts in found
    )
