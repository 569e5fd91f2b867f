import random

import pytest
import tiny_pretrained
from chat import Chat, choice
from judging import colours, picture
from local_server import serving
from PIL import Image

import varicap
from varicap import VaricapError
from varicap.pipeline.lengths import count_words, parse

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
THINGS = "box cup hat chair table lamp book clock bottle basket door window shelf plant rug".split()  # noqa: SIM905
ASPECTS = ["The image is a painting.", "The lighting is soft.", "The perspective is from above."]


def writer(sentences):
    """Writes so many sentences of eight words, of which the second is false."""

    def reply(request):
        prompt = request["messages"][0]["content"][-1]["text"]
        chance = random.Random(request["seed"])

        def sentence(colour="red"):
            return "A {} {} stands near a small {}".format(colour, *chance.sample(THINGS, 2))

        def text():
            if "one paragraph" not in prompt:
                return (
                    f"{sentence()} with a {chance.choice(THINGS)} and a very old and heavy stone."
                )
            said = [sentence("blue" if place == 1 else "red") for place in range(sentences)]
            return ". ".join(said) + "."

        asked = [each for each in ASPECTS if f'"{each[:12]}' in prompt and "paragraph" in prompt]
        return list(map(choice, asked or [text() for _ in range(request.get("n", 1))]))

    return Chat(reply)


def caption(chat, photo=None, judge=colours, **options):
    with serving(chat) as url:
        model = varicap.load("m", server=url, judge=judge)
        return model.caption(photo or picture(), **options)[0]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.mark.parametrize("sentences", [3, 12])
@pytest.mark.parametrize("prefix", [None, "ohwx, my own art style,"])
def test_a_set_takes_the_lengths_in_turn(sentences, prefix):
    result = caption(writer(sentences), length="short,medium,long", prefix=prefix, scores=True)
    short, medium, long, second_short, second_medium = texts = result["captions"]
    assert max(len(short.split()), len(second_short.split())) <= 15
    assert all(20 <= len(each.split()) <= 50 for each in (medium, second_medium))
    assert len(long.split()) >= 60 and all(each in long for each in ASPECTS)
    assert len({*texts}) == len(result["truth"]) == 5 and "blue" not in str(texts)
    assert not long.startswith(medium) and all(each.startswith(prefix or "A") for each in texts)


def test_long_captions_alone_draw_no_pool_of_short_ones():
    texts = caption(chat := writer(9), length=["long"], n=2, judge="none")["captions"]
    assert len(texts) == 2 and min(len(each.split()) for each in texts) >= 60
    assert all("one paragraph" in str(each["messages"]) for each in chat.answered)


@pytest.mark.parametrize("length", ["short", "long"])
def test_a_token_limit_holds_and_is_one_of_the_jobs_settings(length):
    with serving(chat := writer(9)) as url:
        model = varicap.load("m", server=url, judge="none")
        model.caption(picture(), length=length, max_tokens=33)
        recipe = model.recipe(max_tokens=33, lengths=parse(length))
    assert chat.answered[0]["max_tokens"] == recipe.settings()["max_tokens"] == 33


def test_a_blank_picture_gets_no_description():
    assert (
        caption(writer(9), Image.new("RGB", (9, 9), "red"), length="short,long")["captions"] == []
    )


def test_a_local_model_writes_them(tmp_path):
    model = varicap.load(tiny_pretrained.save(tmp_path, "idefics3"), judge="none")
    (result,) = model.caption(picture(), 1, length="long", max_tokens=12)
    assert len(result["captions"]) == 1


def test_a_script_without_spaces_is_counted_in_characters():
    assert list(map(count_words, ["A well-lit room, - at 5 o'clock.", "一只狗在跑。"])) == [6, 5]


def test_mistakes(trained):
    model = varicap.load(trained, judge="none")
    assert len(model.caption(picture(), 2, length="short", pool=16)[0]["captions"]) == 2
    for options, cause in [
        ({"length": "long"}, "follows no prompt"),
        ({"length": "short,lnog"}, "long"),
        ({"length": "short", "decoder": "beam"}, "select"),
    ]:
        with pytest.raises(VaricapError, match=cause):
            model.caption(picture(), **options)
