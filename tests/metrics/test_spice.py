import importlib.util

import pytest
from spacy.lang.en import English
from spacy.tokens import Doc

import varicap
from varicap import VaricapError
from varicap.scoring.metrics.spice.rules import tuples_of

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
    with pytest.raises(VaricapError, match="lacks 1 caption: 'a boat'"):
        scores(["A boat."], "spice", spice_tuples=TUPLES)


@pytest.mark.parametrize(
    ("parse", "tuples"),
    [
        (
            "two/CD/nummod/2 brown/JJ/amod/2 dog/NNS/nsubj/3 chase/VBP/ROOT/3 their/PRP$/poss/6 "
            "tennis/NN/compound/6 ball/NN/dobj/3",
            "dog; dog,two; dog,brown; ball,tennis; dog,ball,chase; dog,ball,have",
        ),
        (
            "man/NN/ROOT/0 stand/VBG/acl/0 in/IN/prep/1 front/NN/pobj/2 of/IN/prep/3 "
            "house/NN/pobj/4",
            "man; front; house; man,house,stand in front of",
        ),
        (
            "a/DT/det/1 couple/NN/nsubj/4 of/IN/prep/1 bird/NNS/pobj/2 fly/VBP/ROOT/4",
            "couple; bird; bird,a; bird,fly",
        ),
        (
            "cart/NN/nsubjpass/1 pull/VBN/ROOT/1 by/IN/agent/1 horse/NN/pobj/2",
            "cart; horse; horse,cart,pull",
        ),
    ],
)
def test_the_rules_on_a_given_parse(parse, tuples):
    """Each word is lemma/tag/relation/head."""
    words, tags, deps, heads = map(list, zip(*(w.split("/") for w in parse.split()), strict=True))
    document = Doc(
        English().vocab, words, lemmas=words, tags=tags, deps=deps, heads=list(map(int, heads))
    )
    assert sorted(map(",".join, tuples_of(document))) == sorted(tuples.split("; "))


@pytest.mark.skipif(not importlib.util.find_spec("en_core_web_sm"), reason="needs spaCy's model")
def test_the_rules_on_spacys_parse():
    found = scores(["A large car on a road"], "spice_approx")
    assert found["spice_approx_precision"] == 100 and found["spice_approx_recall"] == 80
