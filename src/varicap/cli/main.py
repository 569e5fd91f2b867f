"""The `varicap` command: finds the verb, and turns mistakes into short messages."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout

from cyclopts import App, CycloptsError, Parameter

from varicap import __version__
from varicap.errors import VaricapError
from varicap.progress import say, speaks

# Each verb lives in the module of its name, which is imported only when it is used.
COMMANDS = {
    "demo": "Train, fine-tune and compare captioners on generated scenes, with no download.",
    "prepare": "Turn caption files and photos or features into a dataset.",
    "train": "Train a captioner, or fine-tune one from an earlier run.",
    "caption": "Give photos several captions each.",
    "evaluate": "Caption a dataset's split and score accuracy and diversity.",
    "score": "Score a file of captions with the COCO and diversity metrics.",
    "report": "Compare runs, scores and caption files in an HTML page, with tables and figures.",
    "study": "Train and evaluate all that a TOML file lists, and write a report.",
}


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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow locale must not lose results
    try:
        with (
            warnings.catch_warnings(),
            nullcontext() if speaks() else redirect_stdout(io.StringIO()),
        ):
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            status = build_app()(arguments, exit_on_error=False, print_error=False)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (VaricapError, CycloptsError, OSError) as error:
        say(f"Error: {error}", always=True)
        return 2
    except ImportError as error:  # as in an install for scoring alone
        say(f"Error: {error.__cause__ or error}. Install varicap with its dependencies.")
        return 2
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    return status or 0
