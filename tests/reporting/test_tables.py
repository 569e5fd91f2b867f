import numpy as np
import pytest

from varicap.studies.reporting.differences import lead_over_curve, leads
from varicap.studies.reporting.results import Labels, Result
from varicap.studies.reporting.systems import BEAM, SAME_CAPTIONS, System
from varicap.studies.reporting.table_formats import comma_separated, latex, markdown
from varicap.studies.reporting.tables import Figure, Table

DIFFICULTY = np.random.default_rng(0).normal(0, 30, 400)
DIFFICULTY -= DIFFICULTY.mean()


def system(*seeds, diversity=80.0):
    def result(accuracy):
        scores = enumerate(accuracy + DIFFICULTY)
        return Result({}, {str(i): {"cider": each, "self_cider": diversity} for i, each in scores})

    return System(Labels(name="a"), [result(each) for each in seeds])


def test_pairing_removes_the_images_difficulty():
    accuracy, diversity = leads(system(51), system(50), SAME_CAPTIONS)
    assert (accuracy.low, accuracy.value, accuracy.high) == pytest.approx((1, 1, 1))
    assert diversity.value == pytest.approx(0)


def test_the_interval_has_the_noise_of_images_and_of_seeds():
    noise = np.random.default_rng(1).normal(0, 20, 400)
    lead, _ = leads(system(50 + noise), system(50), SAME_CAPTIONS)
    assert (lead.high - lead.low) / 2 == pytest.approx(1.96 * noise.std() / 20, rel=0.1)
    lead, _ = leads(system(48, 54), system(50), SAME_CAPTIONS)
    assert (lead.low, lead.value, lead.high) == pytest.approx((-2, 1, 4))


def test_a_curve_is_read_at_equal_diversity_and_never_beyond_its_ends():
    curve = [system(40, diversity=90), system(70, diversity=50), system(60, diversity=70)]
    assert lead_over_curve(system(58, diversity=75), curve, SAME_CAPTIONS).value == pytest.approx(3)
    assert lead_over_curve(system(58, diversity=91), curve, SAME_CAPTIONS) is None


def test_unpaired_systems_have_no_lead():
    other = system(50)
    assert leads(system(51), other, BEAM) == []
    del other.seeds[0].per_image["7"]
    assert leads(system(51), other, SAME_CAPTIONS) == []


def test_formats_keep_a_name_as_text():
    rows = [["=a|b_c & 5%", Figure(-1.26, 0.5, signed=True, starred=True)], ["[x]", None]]
    table = Table("t", "T", "Note.", ["System", "CIDEr"], rows)
    assert markdown(table).splitlines()[1:3] == ["|---|--:|", r"| =a\|b\_c \& 5% | -1.3 ± 0.5 * |"]
    assert latex(table).splitlines()[5:7] == [
        r"=a\textbar{}b\_c \& 5\% & $-$1.3 $\pm$ 0.5 {*} \\",
        r"{[}x] &  \\",
    ]
    assert comma_separated(table) == "System,CIDEr,CIDEr margin\n' =a|b_c & 5%,-1.26,0.5\n[x],,\n"
