"""Penn Treebank tokenisation as the COCO evaluation applies it: lower case, no punctuation.

The lexer takes, at each position, the rule with the longest match. A rule may ask for following
context, which counts towards its length but is not consumed. Ties go to the earlier rule.
"""

import html
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import regex

_FUSED = frozenset(["cannot", "gonna", "wanna", "gotta", "lemme", "gimme"])
# These keep their full stop even when a letter follows it at once.
_ABBREVIATIONS = (
    "jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|mon|tue|tues|wed|thu|thurs|fri|"
    "ala|ariz|calif|colo|conn|ct|dak|fla|ga|ind|kan|kans|ky|md|mich|minn|mo|mont|neb|nev|okla|"
    "penn|tenn|va|vt|wis|wisc|wyo|inc|co|cos|corp|pty|ltd|plc|bancorp|dept|bhd|assn|univ|intl|"
    "sys|tel|est|ext|sq|jr|sr|bros|blvd|rd|esq|etc|al|seq|bldg|rt"
)
_CAPITALISED_ABBREVIATIONS = "Az|Ark|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash"
_TITLES = (
    "mr|mrs|ms|dr|drs|prof|profs|sen|sens|rep|reps|atty|attys|lt|col|gen|messrs|gov|govs|adm|rev|"
    "maj|sgt|cpl|pvt|mt|capt|st|ste|ave|pres|lieut|hon|brig|cmdr|comdr|pfc|spc|supt|supts|det|"
    "mme|mlle|ft|vs|alex|wm|jos|cie|cf|treas|invt|elec|natl|mfg|mtg|ph"
)
_SENTENCE_OPENERS = (
    r"A|About|According|Additionally|After|An|As|At|But|Earlier|He|Her|Here|However|If|In|It|Last|"
    r"Many|More|Mr\.|Ms\.|Now|Once|One|Other|Our|She|Since|So|Some|Such|That|The|Their|Then|There|"
    r"These|They|This|We|What|When|While|Yet|You"
)
_MAY_KEEP_A_STOP = frozenset(
    f"{_ABBREVIATIONS}|{_CAPITALISED_ABBREVIATIONS}|{_TITLES}".lower().split("|")
)
_PUNCTUATION = frozenset(["'", "''", "`", "``", ".", "?", "!", ",", ":", ";", "-", "--", "..."])
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_BRACKET_OF = {token: bracket for bracket, token in _BRACKETS.items()}
_CLITICS = frozenset(["'s", "'m", "'d", "'re", "'ve", "'ll", "n't"])
_FRACTIONS = {"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"}
_SYMBOLS = _BRACKETS | _FRACTIONS | {"£": "#", "€": "$", "¢": "cents"}

# The original ends a line at some of these, which hands every later caption to the wrong image.
_SPACES = dict.fromkeys([*range(0x20), 0x7F, 0x85, 0x200B, 0x2028, 0x2029, 0xFEFF], " ")
_INVISIBLE = dict.fromkeys([0xAD, 0xFE0E, 0xFE0F], "")
_CLEAN = str.maketrans(_SPACES | _INVISIBLE)

_PLAIN_CAPTION = re.compile(r"[A-Za-z ,]*+(\.?)[ \n]*")
_PLAIN_WORD = re.compile(r"[A-Za-z]++(?=\s)")
_NEXT_TOKEN = re.compile(r"\S")


class _Rule(NamedTuple):
    pattern: regex.Pattern[str]  # group 1 is the token, and the rest is context
    spell: Callable[[str], str]


def _straight_quotes(token: str) -> str:
    return token.replace("\u2019", "'")


def _unbroken(token: str) -> str:
    return token.replace(" ", "\xa0").replace("(", "-lrb-").replace(")", "-rrb-")


def _dropped(_: str) -> str:
    return ""


@cache
def _rules() -> list[_Rule]:
    def rule(token: str, context: str = "", spell: Callable[[str], str] = str) -> _Rule:
        pattern = f"({token})(?:{context})".replace("'", "(?:'|\u2019)")
        return _Rule(regex.compile(pattern, regex.DOTALL), spell)

    letter = r"[\p{L}\p{M}]"
    alnum = r"[\p{L}\p{M}\p{Nd}]"
    # Persian and the Indic scripts spell with zero-width joiners.
    word = rf"{letter}{alnum}*(?:[.!?\u200c\u200d]{letter}{alnum}*)*"
    clitic = "'(?i:s|m|d|re|ve|ll)"
    acronym = r"[A-Za-z](?:\.[A-Za-z])+"
    slash_part = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
    elided = rf"(?:[dDoOlL]'{alnum})?{alnum}+"
    joined = rf"{elided}(?:[-_\u2010\u2011]{elided})*"
    compound = rf"[A-Za-z0-9][A-Za-z0-9.,]*+(?:-(?:{acronym}\.|[A-Za-z0-9]+))+"
    capitalised = "|".join(f"{a[0]}(?i:{a[1:]})" for a in _CAPITALISED_ABBREVIATIONS.split("|"))
    openers = "|".join(f"{o[0]}(?i:{o[1:]})" for o in _SENTENCE_OPENERS.split("|"))
    address = r"""[^\s"<>|()]"""
    return [
        *(rule(f"(?i:{fused[:3]})", f"(?i:{fused[3:]})") for fused in _FUSED),
        rule("'[tT]", "(?i:is|was)", _straight_quotes),
        rule(r"</?[A-Za-z!?][\w:.-]*/?>"),
        rule("&(?:amp|lt|gt);", spell=html.unescape),
        rule(r"(?i:-[lr][rsc]b-|anti-|pro-|c\+\+|[cf]#)|&#\d+;"),
        rule("&(?:quot|nbsp|mdash|ndash|apos);", spell=_dropped),
        rule(word, clitic),
        rule("[A-Za-z]*[A-MO-Za-mo-z]", "[nN]'[tT]"),
        rule(word),
        rule("(?i:'n'|'em|'till?|'cause|'[2-9]0s|ol'|dunkin'|somethin'|[dlj]')"),
        rule("(?i:c'mon|c'est|e'er|s'mores|ev'ry|li'l|nat'l|nor'easter|o'o)"),
        rule("'[nN]", r"\s"),
        rule("[yY]'", letter),
        rule(f"[A-HJ-XZn]'{letter}{{2,}}"),
        rule(f"{letter}+[aeiouyAEIOUY]'[aeiouA-Z]{letter}*"),
        rule(rf"(?i:https?://){address}+(?<![.!?,-])"),
        rule(
            rf"(?:www(?:\.\w+){{2,}}|(?:[a-z]+\.)+(?:com|net|org|edu))/{address}{{2,}}(?<![.!?,-])"
        ),
        rule(rf"[A-Za-z0-9]{address}{{0,63}}@(?:[^\s\"<>|().]+\.)*[^\s\"<>|().]+"),
        rule(rf"#{letter}+|@[A-Za-z_][A-Za-z_0-9]*|[A-Z]*\$"),
        rule(f"{clitic}|[nN]'[tT]", "[^A-Za-z]", _straight_quotes),
        rule(r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)"),
        rule(r"(?:\d{1,4}[- \xa0])?\d{1,4}/\d{1,4}", spell=_unbroken),
        rule(f"{slash_part}(?:/{slash_part}){{1,2}}"),
        rule(rf"(?!PTY)(?:(?i:{_ABBREVIATIONS}|ed\.d|ph\.d)|{capitalised})\.", ".."),
        rule("[A-Za-z]", rf"\.\s+(?:{openers})\s"),
        rule(rf"(?!MFG|MTG)(?:{acronym}|(?i:{_TITLES})|[A-Za-z])\."),
        rule(r"(?i:ca|figs?|prop|nos?|art|pp|op)\.", r"\s?\d"),
        rule(rf"(?:{compound}|{word}|{joined})\.", "[,;:]"),
        rule(r"'\d\d", r"\s"),
        rule(r"(?:\(\d{2,3}\) ?|(?:\d{2,4}[- ]){1,2})\d{3,4}[- ]?\d{3,5}", spell=_unbroken),
        rule(compound),
        rule(joined),
        rule("[A-Z]+(?:(?:&amp;|[&+])[A-Z]+)+", spell=lambda token: token.replace("&amp;", "&")),
        rule(r"[?!]+|\*+|_+|#+|@+|<<|>>"),
        rule(r"[<>]?[:;=](?:[-o*]|')?[()DPdpO\\{@|\[\]]", "[^A-Za-z]", _unbroken),
        rule(r"\.+|-+|''|[\"`\p{Pi}\p{Pf}\u201a\u201e\u2010-\u2015\u2026]", spell=_dropped),
        rule(r"[\p{C}\U00010000-\U0010ffff]", spell=_dropped),  # emoji, and what has no glyph
        rule(".", spell=lambda symbol: _SYMBOLS.get(symbol, symbol)),
    ]


def _lex(caption: str, following: str) -> list[str]:
    caption = caption.translate(_CLEAN)
    text = f"{caption}\n{following.translate(_CLEAN)}\n"
    tokens = []
    position = 0
    while start := _NEXT_TOKEN.search(text, position, len(caption)):
        position = start.start()
        plain = _PLAIN_WORD.match(text, position)
        if plain and plain[0].lower() not in _FUSED:
            token, position = plain[0], plain.end()
        else:
            token, position = _longest_match(text, position)
        if token and token not in _PUNCTUATION:
            tokens.append(token.lower())
    return tokens


def _longest_match(text: str, start: int) -> tuple[str, int]:
    matches = [(match, spell) for rule, spell in _rules() if (match := rule.match(text, start))]
    match, spell = max(matches, key=lambda found: found[0].end())
    return spell(match[1]), match.end(1)


def split(caption: str, following: str = "A x") -> list[str]:
    """The caption's tokens. A fraction or a telephone number may hold a no-break space.

    The original reads all captions as one text, so `B.` at the end of one loses its stop if the
    next starts like a sentence. By default it does, which makes the order of captions irrelevant.
    """
    if plain := _PLAIN_CAPTION.fullmatch(caption):
        words = caption.lower().replace(",", " ").replace(".", " ").split()
        abbreviated = plain[1] and words and (len(words[-1]) == 1 or words[-1] in _MAY_KEEP_A_STOP)
        if not abbreviated and _FUSED.isdisjoint(words):
            return words
    return _lex(caption, following)


def join(words: Sequence[str]) -> str:
    """Join tokens into readable text, with clitics attached and brackets restored."""
    text = ""
    previous = ""
    for word in words:
        attached = (
            (
                word in _CLITICS
                and previous.isalpha()
                and not (word == "n't" and previous[-1] == "n")
            )
            or word in ("-rrb-", "-rsb-", "-rcb-")
            or previous in ("-lrb-", "-lsb-", "-lcb-")
        )
        # Only capitals stay joined across an ampersand, as in B&W.
        spelled = word.upper() if "&" in word and word.isascii() else _BRACKET_OF.get(word, word)
        text += spelled if attached or not text else f" {spelled}"
        previous = word
    return text
