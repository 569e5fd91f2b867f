import pytest

from varicap.text.sentences import sentences
from varicap.text.style import after_prefix, as_sentence, rejoin_word_pieces, whole_sentences


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a dog runs", "A dog runs."),
        ("a dog , running .", "A dog, running."),
        ("An iPhone in New York!", "An iPhone in New York!"),
        ('a sign that says "stop."', 'A sign that says "stop."'),
        ("a dog runs. it is brown", "A dog runs. It is brown."),
        ("a sign for st. james park,", "A sign for st. james park."),
        ("two\n lines", "Two lines."),
        ("2 dogs", "2 dogs."),
        ("éléphant gris", "Éléphant gris."),
        ("一只猫", "一只猫。"),
        ("", ""),
    ],
)
def test_a_sentence_has_a_capital_and_a_full_stop(written, expected):
    assert as_sentence(written) == expected == as_sentence(expected)


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ("a man ' s t - shirt", "a man's t-shirt"),
        ("the dogs ' bowls at 12 : 30", "the dogs' bowls at 12:30"),
        ('a " stop " sign ( red ) , for $ 1 , 000', 'a "stop" sign (red), for $1,000'),
    ],
)
def test_word_pieces_are_joined(pieces, expected):
    assert rejoin_word_pieces(pieces) == expected


def test_an_unfinished_sentence_is_dropped():
    assert whole_sentences("It is 2.5 m. It runs! And a") == "It is 2.5 m. It runs!"
    assert whole_sentences("It is 2.5 m") == ""
    assert whole_sentences("It runs.\n\n2. **The") == "It runs."
    assert whole_sentences("狗在跑。草是") == "狗在跑。"


def test_the_users_prefix_keeps_its_spelling():
    assert after_prefix("Ohwx - man, on a bike.", "OHWX-man,") == " on a bike."
    assert after_prefix("A mango.", "A man") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A sign for St. Paul's, 2.5 m tall... or so", 1),
        ("A U.S. flag by Mr. Li", 1),
        ('It is a TV. It says "on." a cat sits!', 3),
        ("一只狗在跑。草是绿的！", 2),
        ("एक कुत्ता दौड़ता है। घास हरी है।", 2),
        ("A line that\nwraps\n\nand a paragraph", 2),
        ("## Scene\nIt has:\n1. **Walls**:\n- white ones\n- blue ones", 2),
        ("A cow flies. The cow carries these things:\n\n- a ball\n- a hat", 4),
        ("# A cow on the moon\nIt is brown.\n**Two cats ride on it**\nThey sleep.", 4),
        ("", 1),
    ],
)
def test_the_sentences_of_a_description(text, expected):
    assert len(sentences(text)) == expected
