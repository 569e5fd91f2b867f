"""From what `--judge` names to a judge."""

from weakref import WeakValueDictionary

from varicap.core.errors import VaricapError
from varicap.core.options import Precision
from varicap.core.plugins import allowing, imported, is_plugin
from varicap.judges.function import FunctionJudge
from varicap.judges.server import ServerJudge
from varicap.pipeline import presets
from varicap.pipeline.models import Judge

_IN_USE: WeakValueDictionary[tuple[str, str], Judge] = WeakValueDictionary()


def load_judge(
    name: presets.JudgeName | None,
    device: str,
    server: str | None = None,
    concurrency: int = presets.CONCURRENCY,
    precision: Precision = "float32",
) -> Judge | None:
    """Load the judge that `name` stands for, or return None for "none"."""
    if callable(name):
        own = name if hasattr(name, "__qualname__") else type(name)
        return FunctionJudge(f"{own.__module__}:{own.__qualname__}", name)
    text = presets.DEFAULT_JUDGE if name is None else str(name)
    if text == presets.NO_JUDGE:
        return None
    if model := presets.judge_on_server(text):
        if server is None:
            raise VaricapError(f"The judge {text} needs its server's address.", "pass {server}")
        return ServerJudge(server, model, concurrency)
    if is_plugin(text):
        with allowing(text):
            return FunctionJudge(text, imported(text))
    from varicap.judges.pretrained import pretrained_judge  # torch is slow to import

    try:
        judge = pretrained_judge(text, device, precision, is_default=name is None)
    except VaricapError as error:
        if name is None:
            without = "to choose captions unchecked, pass {judge:none}"
            raise VaricapError(error.cause, *error.remedies, without) from error
        raise
    judge.english_only = name is None
    return judge


def required_judge(name: presets.JudgeName | None, device: str, server: str | None = None) -> Judge:
    refuse_idle_server(name, server)
    if (judge := load_judge(name, device, server, precision="auto")) is None:
        raise VaricapError("Truth needs a judge.", "leave out {judge}")
    return judge


def default_judge(device: str) -> Judge:
    """Return the default judge. A run's rewards and its validation share one."""
    if (judge := _IN_USE.get(key := (presets.DEFAULT_JUDGE, device))) is None:
        judge = _IN_USE[key] = required_judge(None, device)
    return judge


def needs_no_device(name: presets.JudgeName | None) -> bool:
    return name == presets.NO_JUDGE or bool(presets.judge_on_server(name))


def refuse_idle_server(name: presets.JudgeName | None, server: str | None) -> None:
    if server is not None and not presets.judge_on_server(name):
        raise VaricapError(
            "The server would not be used.", "name one of its models with {judge} as server:MODEL"
        )
