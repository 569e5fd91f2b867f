"""What programs print where a caption or a name should be: missing values, lists and objects."""

import ast
import json
import re
import warnings
from contextlib import suppress

# As Python, pandas, R, databases, JavaScript and spreadsheets write them.
_MISSING = re.compile(
    r"nan|NaN|None|null|NULL|NA|N/A|n/a|<NA>|NaT|\\N|undefined|\[object Object]"
    r"|#(N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|CALC!|ERROR!)"
)
_OPENING = re.compile(r"""\s*([\[({]|b['"]|(array|tensor|np\.str_)\()""")
_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_NUMPY_LIST = re.compile(rf"\[\s*{_STRING}(?:\s++{_STRING})++\s*]")


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text.strip()))


def printed_value(text: str) -> object:
    """The value that JSON, Python or NumPy prints as `text`, or else `text` itself."""
    if not _OPENING.match(text):
        return text
    source = text.strip()
    if source not in ("[]", "()", "{}") and not re.search("['\"]", source):
        return text  # such as [1] or (2019)
    with suppress(ValueError, RecursionError):
        return json.loads(source, strict=False)
    if _NUMPY_LIST.fullmatch(source):  # Python would join its strings into one
        source = f"[{','.join(re.findall(_STRING, source))}]"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):  # about unknown escapes
            node = ast.parse(source, mode="eval").body
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):  # ("Stop")
            return _value(node)
    return text


def _value(node: ast.expr | None) -> object:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return list(map(_value, items))
        case ast.Dict(keys, values):
            return {str(_value(k)): _value(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(args=[wrapped, *_]):  # array([...]) and np.str_(...)
            return _value(wrapped)
        case ast.Name("nan"):
            return None
        case ast.Constant(bytes(data)):
            return data.decode()
    return ast.literal_eval(node or "")
