"""A user's function of a photo and its captions as a judge."""

import ast
import hashlib
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from PIL import Image

from varicap.core.errors import ItemError, VaricapError, counted, excerpt
from varicap.pipeline.models import Judge
from varicap.text.caption import Verdict


class FunctionJudge(Judge):
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise VaricapError(f"The judge {name} must be a function.")
        self.signature, self._function, self.code = name, function, _digest_of_code(function)

    def check(
        self, views: Sequence[Image.Image], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        return list(map(self._check, views, sentences))

    def _check(self, photo: Image.Image, captions: Sequence[str]) -> list[Verdict]:
        try:
            given = list(self._function(photo.copy(), list(captions)))
        except Exception as error:  # whatever the user's function raises
            raise self._failure(f"raised {type(error).__name__}: {error}") from error
        if len(given) != len(captions):
            wanted = counted(len(captions), "caption")
            raise self._failure(f"gave {counted(len(given), 'answer')} for {wanted}")
        return list(map(self._verdict, given))

    def _verdict(self, answer: Any) -> Verdict:
        match answer.tolist() if hasattr(answer, "tolist") else answer:
            case int() | float() as truth if 0 <= truth <= 1:
                return Verdict(float(truth))
            case [truth, [*words]] if all(isinstance(word, str) for word in words):
                return self._verdict(truth)._replace(doubts=words)
        raise self._failure(
            f"gave {excerpt(answer)}, and not a number from 0 to 1, alone or with a list of words"
        )

    def _failure(self, what: str) -> ItemError:
        return ItemError(f"{self.signature} {what.rstrip('.')}.")


def _digest_of_code(function: Callable[..., Any]) -> str | None:
    """Return a digest of a function's source, or of an object's class, if that can be found."""
    try:
        parts = _code_of(function if inspect.isroutine(function) else type(function), set())
        return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:16]
    except (OSError, TypeError):
        return None


def _code_of(code: Any, seen: set[object]) -> Iterator[object]:
    """Yield its source, the variables that it names, and the same for its module's helpers."""
    seen.add(code)
    yield (source := inspect.getsource(code))
    names = {*re.findall(r"\w+", source)}
    yield from _assignments(names, "".join(inspect.findsource(code)[0]))
    if not inspect.isfunction(code):
        return
    for name in sorted(names & code.__globals__.keys()):
        value = code.__globals__[name]
        if inspect.isfunction(value) and value.__module__ == code.__module__ and value not in seen:
            yield from _code_of(value, seen)
        elif isinstance(value, int | float | str) and not name.startswith("__"):
            yield name, value


def _assignments(names: set[str], module_source: str) -> Iterator[str]:
    """Yield the statements that set these variables. A list's value may change as it is used."""
    try:
        statements = ast.parse(module_source).body
    except SyntaxError:  # a notebook's cell with a magic command
        return
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)) if name in names:
                yield ast.unparse(statement)
