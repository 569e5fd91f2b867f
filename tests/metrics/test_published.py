"""Figures that the reference tools and the papers give."""

import json

import pytest

import varicap
from varicap import compat


@pytest.mark.parametrize(
    ("candidate", "reference", "expected"),
    [
        ("cars", "car", 0),
        ("dogs run", "dog runs", 0),
        ("two dogs on grass", "two dog at grass", 0.3238830585054485),
        ("a man riding a horse", "a person rides a horse", 0.7818181818181816),
    ],
)
def test_meteor_keeps_the_originals_imperfect_search(candidate, reference, expected):
    assert compat.Meteor().compute_score({0: [reference]}, {0: [candidate]})[0] == expected


def test_the_trade_off_rates_of_yang_et_al():
    profit = varicap.tradeoff_profit_rate((130.3, 44.9), (87.8, 88.6))
    conversion = varicap.tradeoff_conversion_rate((114.4, 91.8), (130.3, 44.9))
    assert (round(profit, 2), round(conversion, 2)) == (-0.46, 8.56)


@pytest.mark.parametrize("name", ["test", "demo"])
def test_coco_captions(name, real_data):
    expected = json.loads((real_data / "expected_scores.json").read_text())
    files = (real_data / f"coco/{name}_{kind}.json" for kind in ("captions", "references"))
    wanted = expected[f"coco/{name}_captions.json"]
    assert varicap.score(*files, metrics=wanted)["scores"] == pytest.approx(wanted, abs=1e-4)


def test_the_human_row_of_yang_et_al(real_data):
    row = {"bleu_4": 19.45, "meteor": 24.14, "cider": 87.79, "mbleu_4": 19.45, "self_cider": 88.30}
    row |= {"div_1": 53.31, "div_2": 74.21, "unique": 99.96}
    references = real_data / "coco/test_references.json"
    result = varicap.score(references=references, human=True, metrics=row)
    assert result["scores"] == pytest.approx(row, abs=0.01)


def test_spice_from_the_original_parsers_tuples(real_data):
    files = (real_data / f"coco/demo_{kind}.json" for kind in ("captions", "references"))
    result = varicap.score(
        *files, metrics="spice", spice_tuples=real_data / "spice/demo_tuples.json"
    )
    assert result["scores"]["spice"] == pytest.approx(13.29, abs=0.005)
