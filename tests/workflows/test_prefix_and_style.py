"""What people who tune image generators need: a trigger word, and tags as they were written."""

import pytest
import tiny_pretrained
from chat import Chat, choice
from judging import picture
from local_server import serving

import varicap

PHOTO = picture(size=32)
TAGS = 'iPhone, long_hair, (smile:1.2), **bold**, "quoted", outdoors'


def served(replies, judge=None, **options):
    chat = Chat(lambda _: list(map(choice, replies)))
    with serving(chat) as url:
        (result,) = varicap.load("m", server=url, judge=judge).caption(PHOTO, **options)
    return result["captions"], chat.answered


@pytest.mark.parametrize("reply", [TAGS, "Tags: a, b\n\nand more"])
def test_verbatim_keeps_a_reply_but_not_its_reasoning(reply):
    assert served([f"<think>Hm.</think>\n{reply}\n"], decoder="greedy", style="verbatim")[0] == [
        reply
    ]


def test_a_sidecar_has_each_verbatim_caption_on_one_line(tmp_path):
    PHOTO.save(tmp_path / "a.png")
    with serving(Chat(lambda _: [choice("one, two\n\nthree"), choice(TAGS)])) as url:
        model = varicap.load("m", server=url)
        model.caption(tmp_path, 2, decoder="sample", style="verbatim", sidecars=True)
    assert (tmp_path / "a.txt").read_text() == f"one, two three\n{TAGS}\n"


@pytest.mark.parametrize(
    ("prefix", "reply", "style", "expected"),
    [
        ("ohwx_v2,", "a dog runs", None, "ohwx_v2, a dog runs."),
        ("ohwx_v2,", "OHWX v2, a dog runs.", None, "ohwx_v2, a dog runs."),
        ("ohwx_v2,", "A dog runs.", "plain", "ohwx_v2, a dog runs"),
        ("ohwx_v2,", "dog, grass", "verbatim", "ohwx_v2, dog, grass"),
        ("ohwx, a photo of", "A photo of a dog.", None, "ohwx, a photo of a dog."),
        ("cat,", "Cattle graze.", None, "cat, Cattle graze."),
        ("sks", "a dog runs.", None, "sks a dog runs."),
        ("[*]", "a dog runs.", None, "[*] a dog runs."),
        ("Seen.", "a dog runs.", None, "Seen. A dog runs."),
    ],
)
def test_a_prefix_starts_the_caption_whatever_the_server_writes(prefix, reply, style, expected):
    captions, requests = served([reply], decoder="greedy", prefix=prefix, style=style)
    assert captions == [expected] and len(requests) == 1


def test_replies_that_continue_the_prefix_are_preferred():
    replies = ["The man rides.", "A man walks.", "A man sits."]
    assert {*served(replies, n=2, pool=3, prefix="A man")[0]} == {*replies[1:]}


def test_neither_the_model_nor_the_judge_sees_a_trigger_word():
    seen = []

    def judge(_, captions):
        seen.extend(captions)
        return [0.5] * len(captions)

    captions, requests = served(
        texts := ["A big dog runs.", "A small pup runs."], judge, n=2, pool=2, prefix="ohwx,"
    )
    assert sorted(captions) == [f"ohwx, {each}" for each in texts]
    assert seen == texts and "ohwx" not in str(requests[0]["messages"][0]["content"][1])


@pytest.mark.parametrize("prefix", ["ohwx_v2,", "Ohwx_v2", "A red", "\N{RED APPLE} Café"])
def test_a_local_model_starts_with_it_too(prefix, trained, tmp_path):
    for model in (trained, tiny_pretrained.save(tmp_path, "blip")):
        (result,) = varicap.load(model).caption(PHOTO, 3, decoder="sample", prefix=prefix)
        for each in result["captions"]:
            assert each.startswith(prefix) and each.lower().count(prefix[:4].lower()) < 3
            assert "UNK" not in each
