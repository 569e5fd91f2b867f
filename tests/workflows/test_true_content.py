"""Under a judge, `caption` looks for news, cuts what is doubted, and knows when to stop."""

import json
import re

import pytest
import tiny_pretrained
from chat import Chat, choice
from judging import colours, picture
from local_server import serving
from PIL import Image

import varicap
from varicap import VaricapWarning
from varicap.cli.main import main
from varicap.models.pretrained.network import Network
from varicap.pipeline.draft import Draft
from varicap.pipeline.openings import OPENINGS
from varicap.pipeline.recipe import build_pipeline

SAMPLES = ["A dog runs on the grass.", "A dog is running on grass.", "Face.", "Dog.", "Grass."]
ANSWERS = {
    "In the background,": "In the background, there is a barn with a tin roof.",
    "The image shows": "The image shows a terrier with a stick near a blue kite.",
}


def replies(request):
    asked = re.search('words "(.*)"', request["messages"][0]["content"][1]["text"])
    return [choice(ANSWERS.get(asked[1], ""))] if asked else list(map(choice, SAMPLES))


def served(chat, photo=None, n=3, prompt=None, judge=colours, **options):
    with serving(chat) as url:
        model = varicap.load("m", server=url, judge=judge, prompt=prompt)
        return model.caption(photo or picture(), n, pool=len(SAMPLES), **options)[0]["captions"]


def test_a_servers_set_takes_news_and_cuts_before_a_rewording():
    captions = served(chat := Chat(replies))
    assert {"A terrier with a stick.", ANSWERS["In the background,"]} < {*captions}
    assert len({*captions} & {*SAMPLES[:2]}) == 1
    assert sum(each["temperature"] == 0 for each in chat.answered) == len(OPENINGS)


def test_a_stub_does_not_fill_a_set_even_where_most_samples_are_stubs(capsys):
    chat = Chat(lambda request: replies(request) if request["temperature"] else [choice("")])
    assert {*served(chat)} == {*SAMPLES[:2]}
    assert "1 image has fewer captions than were asked for" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", [{"prompt": "Name it."}, {"prefix": "A"}, {"style": "verbatim"}, {"judge": "none"}]
)
def test_nothing_more_is_asked_without_a_judge_or_once_the_user_has_said_what_to_write(options):
    chat = Chat(lambda _: list(map(choice, SAMPLES)))
    assert served(chat, n=1, **options) and all(each["temperature"] for each in chat.answered)


def test_a_blank_picture_gets_no_story():
    assert served(Chat(replies), Image.new("RGB", (64, 48), "white"), judge=colours) == []


def nothing_in_green(photo, captions):
    return [0.15 if photo.getpixel((0, 0))[1] else 0.9] * len(captions)


@pytest.mark.parametrize("out", ["sets.json", "sets.csv", "sets.parquet"])
def test_an_empty_set_is_counted_and_is_no_failure(out, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for colour in ("red", "green"):
        picture(colour).save(f"{colour}.png")
    with serving(Chat()) as url:
        varicap.load("m", server=url, judge=nothing_in_green).caption(".", out=out)
    assert "1 image has fewer captions than were asked for (1 none)" in capsys.readouterr().err
    if out == "sets.json":
        assert [len(each["captions"]) for each in json.loads((tmp_path / out).read_text())] == [
            0,
            5,
        ]
        with pytest.warns(VaricapWarning, match="Left out 1 image without captions"):
            varicap.score(out)
    assert main(["select", out, "-n=1"]) == 0


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
def test_two_writers_fill_the_default_pool(trained, tmp_path, monkeypatch):
    chat_model = str(tiny_pretrained.save(tmp_path, "idefics3"))
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_MODEL", str(trained))
    monkeypatch.setattr("varicap.pipeline.presets.PROMPTED_MODEL", chat_model)
    both, alone = (varicap.load(*named, judge=colours).recipe() for named in ([], [trained]))
    assert both.parts[0].name == chat_model and alone.parts is None
    assert both.settings() != alone.settings()

    towers, run_tower = [], Network._run_tower
    monkeypatch.setattr(Network, "_run_tower", lambda *given: towers.append(1) or run_tower(*given))
    recipe = varicap.load(chat_model, judge=colours).recipe(options={"pool": 8})
    (draft,) = build_pipeline(recipe)([Draft("a", picture)])
    assert recipe.parts[0] is recipe.writer and not draft.error and towers == [1]


def test_a_judged_pool_is_smaller_unless_the_set_is_large(tmp_path):
    model = varicap.load(tiny_pretrained.save(tmp_path, "blip"), judge=colours)
    assert [model.recipe(n=n).selection.pool for n in (5, 20, 90)] == [36, 60, 96]
