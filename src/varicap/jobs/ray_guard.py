"""The guards of a Ray head that varicap starts. They use Ray's private names, and fail closed.

Whoever reaches a cluster can run code on it, so this one is on loopback and has a token. Even with
its reports off, a head's dashboard process asks the clouds' metadata services where it is.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest.mock import patch

from varicap.core.errors import VaricapError

TESTED_VERSIONS = ("2.61",)


@contextmanager
def guarded() -> Iterator[int]:
    """Guard any head that starts in this block. Yield the cores that this process may use."""
    version = import_module("ray").__version__
    refusal = VaricapError(
        f"varicap can't keep a cluster of Ray {version} private.",
        f'run `pip install "ray=={TESTED_VERSIONS[-1]}.*"`',
        "start a cluster yourself and pass {ray:auto}",
    )
    if version.rpartition(".")[0] not in TESTED_VERSIONS:
        raise refusal
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    with ExitStack() as stack:
        try:
            # New processes read the variables. This one keeps what it read at the import.
            raylet = import_module("ray._raylet")
            forget_token = raylet.AuthenticationTokenLoader.instance().reset_cache
            stack.callback(forget_token)
            stack.callback(raylet.Config.initialize, "")
            stack.enter_context(patch.dict(os.environ, variables))
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            dashboard = "ray._private.services.start_api_server"
            stack.enter_context(patch(dashboard, return_value=(None, None)))
            raylet.Config.initialize("")
            forget_token()
            has_token = raylet.get_authentication_mode() == raylet.AuthenticationMode.TOKEN
            cores = int(import_module("ray._private.utils").get_num_cpus(True))  # or its quota
        except (AttributeError, ImportError, TypeError) as error:
            raise refusal from error
        if not has_token:
            raise refusal
        if hasattr(os, "sched_getaffinity"):
            cores = min(cores, len(os.sched_getaffinity(0)))
        yield max(1, cores)
