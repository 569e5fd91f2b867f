"""Loading from the Hugging Face hub or a folder: no pickles, no foreign code, clear errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars

from varicap.errors import VaricapError

NO_CODE: dict[str, Any] = {"trust_remote_code": False}  # left unset, transformers would ask
WEIGHTS: dict[str, Any] = NO_CODE | {"dtype": torch.float32, "use_safetensors": True}
# So that features don't depend on what else is installed.
PIL_BACKEND: dict[str, Any] = NO_CODE | {"backend": "pil"}


@contextmanager
def loading(role: str, name: str) -> Iterator[None]:
    """Load the `role` ("encoder" or "model") showing only downloads, and explain any failure."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    downloads = not are_progress_bars_disabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if downloads:
        enable_progress_bars()
    try:
        yield
    except VaricapError:
        raise
    except Exception as error:  # the hub, its HTTP client and each model raise their own
        raise _explain(role, name, error) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _explain(role: str, name: str, error: BaseException) -> VaricapError:
    causes = [error]
    while earlier := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(earlier)
    if "trust_remote_code" in str(error):
        return VaricapError(
            f"The {role} {name} needs its own code to run, and varicap runs none. "
            f"Choose another --{role}."
        )
    if any(isinstance(cause, RepositoryNotFoundError | HFValidationError) for cause in causes):
        return VaricapError(
            f"The {role} {name} is neither a folder nor a model that the Hugging Face hub shows "
            "you. Check the name, or log in with `hf auth login`."
        )
    kinds = " ".join(type(cause).__name__ for cause in causes)
    offline = any(word in kinds for word in ("Connect", "Timeout", "Offline", "LocalEntry", "HTTP"))
    if offline and not Path(name).is_dir():
        return VaricapError(
            f"Cannot reach the Hugging Face hub to fetch {name}. Check the name. Then, on a "
            f"machine that can, run `hf download {name} --local-dir FOLDER`. Copy the folder "
            f"here, and pass --{role} FOLDER."
        )
    return VaricapError(
        f"Cannot load the {role} {name} ({first_line(error)}). It needs a config.json, a "
        "preprocessor_config.json and weights in safetensors format."
    )
