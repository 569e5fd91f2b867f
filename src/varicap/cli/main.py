"""The `varicap` command: finds the verb, and turns mistakes into short messages."""

import io
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from contextvars import copy_context
from functools import partial

from cyclopts import App, CycloptsError, Parameter

from varicap.cli.advice import fitted
from varicap.cli.output import writing_results
from varicap.errors import VaricapError, not_installed, unknown
from varicap.progress import rewording, say, speaks
from varicap.version import __version__

# Each verb lives in the module of its name, which is imported only when it is used.
COMMANDS = {
    "demo": "Train, fine-tune and compare captioners on generated scenes, with no download.",
    "prepare": "Turn caption files and photos or features into a dataset.",
    "train": "Train a captioner, or fine-tune one from an earlier run.",
    "caption": "Give photos several captions each.",
    "select": "Choose an accurate and varied set for each image from captions that you have.",
    "evaluate": "Caption a dataset's split and score accuracy and diversity.",
    "score": "Score a file of captions with the COCO and diversity metrics.",
    "report": "Compare runs, scores and caption files in an HTML page, with tables and figures.",
    "serve": "See, choose and correct caption sets in a browser, and caption over HTTP.",
    "study": "Train and evaluate all that a TOML file lists, and write a report.",
}
_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory", re.IGNORECASE)
_USE_LESS_MEMORY = (
    "There is not enough memory. Cut each batch into parts with --accumulate. To write fewer "
    "captions at once, set the environment variable VARICAP_DECODING_ROWS, for example to 256."
)


def build_app() -> App:
    app = App(
        name="varicap",
        help="Image captions that are each correct and different.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"varicap.cli.{name}:{name}", name=name, help=summary, sort_key=order)
    return app


def _check_verb(arguments: Sequence[str]) -> None:
    """To suggest a verb, cyclopts would import every one of them, and with them torch."""
    if arguments and arguments[0] not in (*COMMANDS, "--help", "-h", "--version"):
        raise unknown("command", arguments[0], COMMANDS)


def flags_of(verb: str) -> set[str]:
    app = build_app()
    arguments = app[verb].assemble_argument_collection(default_parameter=app.default_parameter)
    return {"--help", *(name for each in arguments for name in each.names)}


def fit_to(verb: str, message: str) -> str:
    if "--" not in message or verb not in COMMANDS:
        return message
    if verb == "study":
        from varicap.studies.study_file import SETTINGS

        return fitted(message, flags_of(verb), SETTINGS)
    return fitted(message, flags_of(verb))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow locale must not lose results
    try:
        return copy_context().run(_run, arguments)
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
        return 130
    return 2


def _run(arguments: Sequence[str]) -> int:
    rewording.set(partial(fit_to, arguments[0] if arguments else ""))
    try:
        with (
            warnings.catch_warnings(),
            nullcontext() if speaks() else redirect_stdout(io.StringIO()),
        ):
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            _check_verb(arguments)
            status: int = build_app()(arguments, exit_on_error=False, print_error=False) or 0
        with writing_results():
            sys.stdout.flush()
        return status
    except VaricapError as error:
        say(f"Error: {error}", always=True)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        say(f"Error: {_USE_LESS_MEMORY}", always=True)
    return 2
