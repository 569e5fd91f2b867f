"""The `varicap` command: finds the command, and turns mistakes into short messages."""

import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from functools import cache, partial
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from varicap.cli.output import writing_results
from varicap.core import host
from varicap.core.errors import VaricapError, not_installed, spelling_options, unknown, worded
from varicap.core.progress import is_rank_zero, say
from varicap.version import __version__

# Each command's summary and example. Its module has its name, and is imported only when it is used.
COMMANDS = {
    "caption": ("Give photos several captions each.", "photos -n 3 --out captions.json"),
    "serve": ("Review and correct captions in a browser, and caption over HTTP.", "photos"),
    "check": ("Check anyone's captions against their photos.", "captions.csv --images photos"),
    "select": ("Choose each image's best set from captions that you have.", "captions.csv -n 3"),
    "score": (
        "Score a file of captions with the COCO and diversity metrics.",
        "captions.json --references annotations.json",
    ),
    "prepare": (
        "Turn photos or features, with any captions that they have, into a dataset.",
        "captions.csv --images photos --out dataset",
    ),
    "train": ("Train a captioner, or continue from an earlier run.", "dataset --out runs/xe"),
    "evaluate": ("Caption a dataset's split, and score accuracy and diversity.", "runs/xe"),
    "report": (
        "Compare runs, scores and caption files in an HTML page.",
        "runs/xe --out report.html",
    ),
    "study": (
        "Train and evaluate all that a TOML file lists, and write a report.",
        "study.toml --out study",
    ),
    "demo": ("Train and compare captioners on generated scenes, with no download.", "--out demo"),
}
_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory", re.IGNORECASE)
_USE_LESS_MEMORY = (
    "cut each batch into parts with {accumulate}",
    "write fewer captions at once, with the environment variable VARICAP_DECODING_ROWS=16",
)
_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def build_app() -> App:
    app = App(
        name="varicap",
        help="Image captions that are each correct and different.\n\n"
        "Example: varicap caption photo.jpg",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, (name, (summary, example)) in enumerate(COMMANDS.items()):
        text = f"{summary}\n\nExample: varicap {name} {example}"
        app.command(f"varicap.cli.{name}:{name}", name=name, help=text, sort_key=order)
    return app


def _check_command(arguments: Sequence[str]) -> None:
    """Refuse an unknown command. To suggest one, cyclopts would import them all, and torch."""
    if arguments and arguments[0] not in (*COMMANDS, "--help", "-h", "--version"):
        raise unknown("command", arguments[0], COMMANDS)


@cache
def flags_of(command: str) -> set[str]:
    app = build_app()
    arguments = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
    return {name for each in arguments for name in each.names}


def as_flag(command: str, name: str, value: str) -> str | None:
    flag = "-n" if name == "n" else "--" + name.replace("_", "-")
    if flag not in flags_of(command):
        return None
    return flag if value in ("", "True") else f"{flag} {value}"


def run_and_exit() -> NoReturn:
    # Importing torch and transformers makes a million lasting objects. Searching them for garbage
    # again and again, and once more at the exit, would take seconds.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    host.take_over()
    status = main()
    gc.freeze()
    if status == _INTERRUPTED:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)  # Python would wait for its threads' downloads and requests
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow locale must not lose results
    try:
        with spelling_options(partial(as_flag, arguments[0] if arguments else "")):
            return _run(arguments)
    except BrokenPipeError:  # the reader has gone, as `head` does
        return 141
    except OSError as error:
        place = f" {error.filename}" if error.filename else ""
        say(f"Error: Cannot read or write{place}: {error.strerror or error}.", always=True)
    except CycloptsError as error:
        say(f"Error: {error}", always=True)
    except ImportError as error:
        say(f"Error: {not_installed(error)}")
    except KeyboardInterrupt:
        say("Interrupted.")
        return _INTERRUPTED
    return 2


def _run(arguments: Sequence[str]) -> int:
    try:
        with (
            warnings.catch_warnings(),
            nullcontext() if is_rank_zero() else redirect_stdout(io.StringIO()),
        ):
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            _check_command(arguments)
            status: int = build_app()(arguments, exit_on_error=False, print_error=False) or 0
        with writing_results():
            sys.stdout.flush()
        return status
    except VaricapError as error:
        say(f"Error: {error}", always=True)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        say(worded("Error: There is not enough memory.", *_USE_LESS_MEMORY), always=True)
    return 2
