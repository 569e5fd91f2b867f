"""Taking a caption out of a chat model's reply."""

from types import SimpleNamespace

import pytest

from varicap.chat.replies import caption_in
from varicap.chat.wrappings import unwrapped


@pytest.mark.parametrize(
    "wrapping",
    [
        "\u2018{}\u2019",
        "Short caption: _{}_",
        "2) \u00ab{}\u00bb",
        'Sure!\n```json\n[{{"description": "{}"}}]\n```',
        "Here are two options:\n\n1. {}\n2. A cat.",
        "{} Would you like a longer one?",
        "Sure! Here's a short, factual caption for the image: {}",
        "Certainly: {}",
        "Here is what I came up with:\n{}",
    ],
)
def test_a_caption_is_taken_out_of_its_wrappings(wrapping):
    assert unwrapped(wrapping.format("A man's hat floats.")) == "A man's hat floats."


@pytest.mark.parametrize(
    "text",
    [
        '"Open" says a sign that was "Shut"',
        'A mug says "Hi. Let me know"',
        "3 cows - 1 calf",
        'A form shows the PIN "****".',
        "Here is a scoreboard that reads: 3 to 1.",
        "Absolutely still water at 6:15.",
        "Sure-footed goats on a wall: two white, one brown.",
        "{x}",
    ],
)
def test_what_only_looks_wrapped_stays(text):
    assert unwrapped(text) == text


@pytest.mark.parametrize(
    ("text", "is_refusal"),
    [
        ("Sorry, I can't see it.", True),
        ("Unable to process the image.", True),
        ("Unable to sleep, a man reads.", False),
        ("Sorry board game pieces on a table.", False),
    ],
)
def test_only_a_refusal_is_dropped(text, is_refusal):
    reply = SimpleNamespace(message=SimpleNamespace(content=text))
    assert (caption_in(reply) is None) == is_refusal


def test_a_fence_that_only_quotes_keeps_its_surroundings():
    text = "A terminal with green letters shows the command ```ls -la``` and its output."
    assert unwrapped(text) == text.replace("`", "")
