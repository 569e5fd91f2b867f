"""`varicap serve`."""

import os
import secrets
import socket
import sys
from pathlib import Path
from typing import Any

import varicap
from varicap.cli.flags import flags, given
from varicap.cli.output import print_text
from varicap.core.errors import VaricapError
from varicap.core.options import check
from varicap.pipeline.presets import default_model
from varicap.writers.options import LoadOptions

LoadFlags: Any = flags(LoadOptions, title="Models", common=("model", "prompt", "server", "judge"))


def serve(
    folder: Path | None = None,
    /,
    *,
    loading: LoadFlags = None,
    out: Path | None = None,
    exclude: list[str] | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
) -> None:
    """See, choose and correct caption sets in a browser, and caption photos over HTTP.

    Args:
        folder: Photos to review. Their captions are in a .txt beside each.
        out: Keep the captions in this .json, .jsonl or .csv file instead.
        exclude: Pass over the files and folders that fit this pattern.
        host: The address to listen on. Any but this machine's own needs a token, which is taken
            from VARICAP_TOKEN, or else made up and printed.
        port: The port to listen on, or 0 for a free one.
    """
    try:
        import uvicorn

        from varicap.server.app import build_app
        from varicap.server.guard import is_loopback
        from varicap.server.review_folder import ReviewFolder
        from varicap.server.worker import Worker
    except ModuleNotFoundError as error:
        raise VaricapError(
            f"Serving needs {error.name}. Install varicap with its `serve` extra."
        ) from error
    if out and not folder:
        raise VaricapError("A captions file needs the folder of its photos. Name that too.")
    keywords = given(loading)
    options = LoadOptions(**keywords)
    review = ReviewFolder(folder, out, exclude or ()) if folder else None
    if review:
        review.scan()  # so that a mistake stops it here
    listener = _listen(host, check("port", port, int, at_least=0, at_most=65535))
    own = os.environ.get("VARICAP_TOKEN", "").strip()
    token = own or (None if is_loopback(listener.getsockname()[0]) else secrets.token_urlsafe(24))
    name = f"[{host}]" if ":" in host else host
    query = f"?token={'$VARICAP_TOKEN' if own else token}" if token else ""
    print_text(
        f"Open http://{name}:{listener.getsockname()[1]}/{query} in a browser. Ctrl-C stops."
    )
    sys.stdout.flush()

    sys.setswitchinterval(0.0005)  # or each file that a request reads waits 5 ms for the model

    worker = Worker(lambda: varicap.load(**keywords))  # which imports torch, on its own thread
    app = build_app(worker, review, str(options.model or default_model(options.prompt)), token)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise VaricapError(
            f"Cannot listen on {host}, port {port}: {error.strerror}.", "choose another {port}"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small reply waits 40 ms
    return listener
