"""The openings with which a chat model is led to each part of a photo."""

import re

from varicap.pipeline.cuts import cut_before
from varicap.text.caption import Caption
from varicap.text.sentences import sentences
from varicap.text.style import Wording

DETAIL_PROMPT = "Describe this image in detail."
OPENINGS = (
    *("The image shows", "In this image we can see", "This is"),
    *("In the foreground,", "In the background,", "The background", "At the bottom,"),
)
_SAYS_NOTHING = re.compile(
    r"(?i)^(?:the image shows|in this image,? we can see"
    r"|this is an? (?:detailed )?(?:image|picture|photo|photograph) of) "
)


def as_caption(answer: Caption, wording: Wording) -> Caption | None:
    """Return an answer's first sentence without a lead-in, and without a phrase that broke off."""
    first, *later = sentences(answer.text)
    text: str | None = _SAYS_NOTHING.sub("", first)
    if text and not (answer.complete or later):
        text = cut_before(text)
    return wording.rewritten(answer, text) if text else None
