"""What a picture could confirm of someone's text: not its names, dates or addresses."""

import regex

from varicap.captions.names import PHOTO_SUFFIXES
from varicap.scoring.metrics.content import informative_words
from varicap.text.language import looks_english, zipf
from varicap.text.sentences import QUOTED, sentences
from varicap.text.tokenizer import tokenize, without_markers

CHECKING_VERSION = 1  # rises when a judge is asked about other words of the same text
_OUTSIDE_QUOTES = f"(?:{QUOTED})(*SKIP)(*FAIL)|"  # a sign can be read
_CODE = regex.compile(
    _OUTSIDE_QUOTES
    + r"(?i:(?:^File:.*|^(?:\S+ ){0,4}|(?<!\S))\S*"  # a few words before it are of a file's name
    + rf"(?:{'|'.join(map(regex.escape, (*PHOTO_SUFFIXES, '.svg')))})\b)"
    + r"|(?<!\S)\S*(?:://|www\.|\w_\w|\.(?:com|org|net)\b)\S*"
    + r"|\b(?:[A-Za-z]+\d[A-Za-z\d]*|(?:0\d\d|\d{5})\d*[A-Za-z]*)\b"  # DSC42, but not 3D or 10:30
    + r"|(?i:©|\b(?:credits?|copyright|(?:image|photo) source):|\bcourtesy of ).*"
    + r"|\b(?:S|(?<!\p{L} )s)(?i:ource):.*"  # but not "a light source: a lamp"
    + r"|\b(?:\d\d?[-/.]\d\d?[-/.]\d{2,4}|(?:1\d|20)\d\d(?:[-/]\d{1,4})*[a-z]?)\b"
    + r"|\b(?:\d\d? )?(?:January|February|March|April|May|June|July|August|September|October"
    + r"|November|December)\b(?: \d\d?\b)?"
)
_CAPITALISED = r"\p{Lu}(?!-)\p{L}*(?:[-&'\u2019]\p{L}+)*"  # but not T-shirt
_RUN_OF_CAPITALS = regex.compile(
    _OUTSIDE_QUOTES + rf"\b(?:An?|The) (*SKIP)(*FAIL)|(?<![\w/-]){_CAPITALISED}(?: {_CAPITALISED})*"
)
_OPENING_TAG = regex.compile(r"\s*([A-Za-z\d_-]+)[,:;] +(?=\S)")
_VOWEL = regex.compile(r"(?i)[aeiouy]")
BLANK = "something"  # keeps the sentence whole, and claims nothing
_PLACEHOLDERS = informative_words(
    """
    alt alternative img pic file upload untitled unknown null none nan n/a undefined default
    placeholder thumbnail preview caption description title refer adjacent figure fig click enlarge
    loading available copyright rights reserved
    """.split()  # noqa: SIM905
)
# On the Zipf scale. A name is rare, or else about as frequent in other languages as in English.
_RAREST_COMMON_WORD, _LEAD_OF_AN_ENGLISH_WORD = 2.0, 1.0


def checkable_text(text: str) -> str:
    """Return the sentences that claim something, with their names, dates and codes blanked."""
    return "\n\n".join(checkable(text))


def checkable(text: str) -> list[str]:
    said = sentences(_without_trigger_word(without_markers(text)))
    whole = [_CODE.sub(BLANK, each) for each in said]
    return list(filter(_claims_something, _nameless(whole) or whole))


def _without_trigger_word(text: str) -> str:
    """Take off an opening such as "ohwx,", as `caption` keeps its prefix from the judge."""
    opening = _OPENING_TAG.match(text)
    if opening and not (zipf(opening[1]) and _VOWEL.search(opening[1])):  # "sks" has a frequency
        return text[opening.end() :]
    return text


def names_in(text: str) -> list[str]:
    whole = [_CODE.sub(BLANK, each) for each in sentences(text)]
    return [run[0] for each in whole for run in _names(each)] if _nameless(whole) else []


def _nameless(whole: list[str]) -> list[str] | None:
    """Blank the sentences' names. Return None for a language with other rules for capitals."""
    nameless = list(map(_without_names, whole))
    claiming = list(filter(_claims_something, nameless))
    return nameless if nameless == whole or not claiming or looks_english(claiming) else None


def _claims_something(sentence: str) -> bool:
    return any(map(str.isalpha, "".join(informative_words(tokenize(sentence)) - _PLACEHOLDERS)))


def _without_names(sentence: str) -> str:
    starts = {run.start() for run in _names(sentence)}
    return _RUN_OF_CAPITALS.sub(lambda run: BLANK if run.start() in starts else run[0], sentence)


def _names(sentence: str) -> list[regex.Match[str]]:
    is_a_title = not _claims_something(_RUN_OF_CAPITALS.sub(BLANK, sentence))

    def is_a_name(run: regex.Match[str]) -> bool:
        words = run[0].split()
        if min(map(zipf, words)) < _RAREST_COMMON_WORD:
            return True
        if is_a_title:  # which has capitals throughout, so that only the words can tell
            return (len(words) > 1 or BLANK in sentence) and not any(map(_is_english, words))
        return len(words) > 1 or any(map(str.isalpha, sentence[: run.start()]))

    return list(filter(is_a_name, _RUN_OF_CAPITALS.finditer(sentence)))


def _is_english(word: str) -> bool:
    return zipf(word) - min(zipf(word, "es"), zipf(word, "pl")) >= _LEAD_OF_AN_ENGLISH_WORD
