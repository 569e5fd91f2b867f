import unicodedata

import pytest
import wording
from hypothesis import given, settings
from hypothesis import strategies as st

from varicap.text.tokenizer import TOKENIZERS, detokenize, tokenize


@pytest.mark.parametrize(
    ("caption", "tokens"),
    [
        ("A man, his dog; and a cat.", "a man his dog and a cat"),
        ("The man's dog can't run, cannot fly", "the man 's dog ca n't run can not fly"),
        ("the dogs' bowls", "the dogs bowls"),
        ("a (red) kite", "a -lrb- red -rrb- kite"),
        (
            "black-and-white 3-year-old and/or 1.5-inch",
            "black-and-white 3-year-old and/or 1.5-inch",
        ),
        ("a t.v. on Main St.", "a t.v. on main st."),
        ("the letter B.", "the letter b"),
        ("1,000 cars at 10:30 cost $5", "1,000 cars at 10:30 cost $ 5"),
        ("B&W and b&w", "b&w and b & w"),
        ('a "stop" sign -- really...', "a stop sign really"),
        ("it’s a café 🙂", "it 's a café"),
        ("one\rtwo\x0cthree\u2028four\x0bfive\u2029six", "one two three four five six"),
        ("...", ""),
    ],
)
def test_ptb(caption, tokens):
    assert tokenize(caption) == tokens.split()


def test_characters_keep_marks_latin_words_and_numbers_whole():
    words = tokenize("两只 Teddy bear，在25号。แมวน้ำ", "characters")
    assert words == ["两", "只", "teddy", "bear", "在", "25", "号", "แ", "ม", "ว", "น้", "ำ"]
    assert detokenize(words, "characters") == "两只teddy bear在25号แมวน้ำ"


@pytest.mark.parametrize("tokenizer", ["ptb", "characters"])
@pytest.mark.parametrize("caption", ["A piñata in a Café", "강아지가 달린다", "ボールで遊ぶ"])
def test_an_accent_stored_apart_from_its_letter_gives_the_same_words(tokenizer, caption):
    apart = unicodedata.normalize("NFD", caption)
    assert apart != caption and tokenize(apart, tokenizer) == tokenize(caption, tokenizer)


def test_text_for_people_scores_as_its_words_do():
    assert detokenize(tokenize("The man's (red) hat isn't on.")) == "the man's (red) hat isn't on"
    for captions in wording.captions(0, 100, 3).values():
        for words in (tokenize(f"{caption}'s B&W (big) t-shirt") for caption in captions):
            assert tokenize(detokenize(words)) == words


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.text(st.characters() | st.sampled_from("aAn1 .,'-/&(@:\n"), max_size=60))
def test_any_text_gives_words_without_white_space(tokenizer, caption):
    for word in tokenize(caption, tokenizer):
        assert word.split() == [word] and (tokenizer == "none" or word == word.lower())
