"""Which candidates are made from others, and which are never chosen."""

import pytest

import varicap
from varicap.pipeline.cuts import cut_before
from varicap.pipeline.openings import as_caption
from varicap.pipeline.selection.flaws import flaws
from varicap.text.style import Wording

WORDING = Wording("sentence", "ptb")
SOUND = ["A dog runs on grass.", "A brown dog chases a ball.", "A puppy plays in a park."]


@pytest.mark.parametrize(
    ("sentence", "doubt", "left"),
    [
        ("A man in a red hat holding a fish.", "fish", "A man in a red hat"),
        ("A man in a black and white shirt.", "white", "A man"),
        ("A large, red barn.", "red", None),
        ("A cat next to a lamp.", "cat", None),
        ("A tray with a cup, a plate, and a fork.", "fork", "A tray with a cup and a plate"),
        (
            "In the background, there is a hill with a hut.",
            "hut",
            "In the background, there is a hill",
        ),
        ("In the background, there is a hill.", "hill", None),
        ("A table covered with cakes.", "cakes", None),
        ("A boy is sitting on a wall.", "wall", None),
        ("A tall building with a clock.", "clock", "A tall building"),
        ('A red sign that says "open on Mondays".', "Mondays", "A red sign"),
    ],
)
def test_a_cut_leaves_a_sentence_without_the_doubt(sentence, doubt, left):
    assert cut_before(sentence, [doubt]) == left


@pytest.mark.parametrize(
    ("answer", "complete", "caption"),
    [
        ("The image shows a boat on a lake.", True, "a boat on a lake."),
        ("The image shows a red boat with a", False, "a red boat"),
        ('This is a boat named "Swan". The boat is', False, 'This is a boat named "Swan".'),
        ("The background is a very", False, None),
    ],
)
def test_an_answer_becomes_one_whole_sentence(answer, complete, caption):
    found = as_caption(WORDING.read(answer)._replace(complete=complete), WORDING)
    assert (found and found.text) == caption


@pytest.mark.parametrize(
    ("text", "flawed"),
    [
        ("Face.", True),
        ("A picture of a dog.", True),
        ("A dog in a a green field.", True),
        ("A field covered in tent tents.", True),
        ("A card with the letter a as its logo.", False),
        ("A screenshote of a phone menu.", True),
        ("A screenshot of a grey smartphone's colour menu.", False),
        ("Snow on the slopes of Eyjafjallajokull.", False),
        ('A shop sign that says "zzyzx go go".', False),
        ("A man in in-line skates.", False),
    ],
)
def test_flaws(text, flawed):
    assert flaws([*map(WORDING.read, [text, *SOUND])]) == [flawed, False, False, False]


def test_a_pools_jargon_and_the_users_words_are_words():
    captions = [WORDING.read(each.replace("A ", "A ohwxq ")) for each in SOUND]
    assert not any(flaws(captions)) and flaws(captions[:1]) == [True]
    assert flaws(captions[:1], ["ohwxq"]) == [False]


def test_a_flawed_caption_of_the_users_only_fills_a_set():
    pool = {"a": ["A dog."] * 5 + SOUND}
    assert {*varicap.select(pool, 3)[0]["captions"]} == {*SOUND}
    assert varicap.select(pool, 4)[0]["captions"][-1] == "A dog."


def test_a_pool_of_short_labels_stays_whole():
    assert varicap.select({"a": ["Dog", "Dog", "Puppy", SOUND[0]]}, 1)[0]["captions"] == ["Dog"]
