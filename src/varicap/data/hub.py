"""Loading from the Hugging Face hub or a folder: no foreign code, a fixed commit, clear errors."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars

from varicap.errors import VaricapError

# For weights in PyTorch's own format, transformers would ask a hub service to convert them.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
PIL_BACKEND = "pil"  # so that features don't depend on what else is installed


def current_revision(role: str, name: str) -> str | None:
    """The commit of a hub model: the cached one, which takes no request, or else the newest."""
    if Path(name).is_dir():
        return None
    with loading(role, name):
        path = _cached(name, "config.json", None) or hf_hub_download(name, "config.json")
    return Path(path).parent.name


def fetch_run(name: str, files: Sequence[str]) -> Path | None:
    """The folder of a repository's `files`, or None if it lacks the first, and so is no run."""
    if _cached(name, "config.json", None):
        return None
    with loading("model", name):
        if not (first := _cached(name, files[0], None) or _fetch_if_there(name, files[0], None)):
            return None
        folder = Path(first).parent
        for file in files[1:]:
            # The cache also remembers the files that a commit lacks.
            if try_to_load_from_cache(name, file, revision=folder.name) is None:
                _fetch_if_there(name, file, folder.name)
    return folder


def _fetch_if_there(name: str, file: str, revision: str | None) -> str | None:
    try:
        return hf_hub_download(name, file, revision=revision)
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.LocalEntryNotFoundError as error:
        # A mirror's 404 lacks the hub's error code, so the client takes it for a lost connection.
        cause = error.__cause__
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404:
            return None
        raise


def source(name: str, revision: str | None, *needed: str) -> dict[str, Any]:
    """Keywords for `from_pretrained`. A model that is cached, with `needed`, makes no request."""
    groups = (_PROCESSOR_FILES, *([each] for each in needed))
    whole = has_weights(name, revision) and (
        Path(name).is_dir() or all(any(_cached(name, f, revision) for f in g) for g in groups)
    )
    # Left unset, transformers would ask whether to run the model's own code.
    return {"revision": revision or "main", "local_files_only": whole, "trust_remote_code": False}


def weights_source(source: dict[str, Any]) -> dict[str, Any]:
    """For a model's own `from_pretrained`, which also asks the hub whether it is an adapter."""
    return source | {
        "adapter_kwargs": {key: source[key] for key in ("revision", "local_files_only")}
    }


def has_weights(name: str, revision: str | None) -> bool:
    """Whether they are on this machine."""
    if Path(name).is_dir():
        return True
    for file in _WEIGHT_FILES:
        if index := _cached(name, f"{file}.index.json", revision):
            shards = set(json.loads(Path(index).read_bytes())["weight_map"].values())
            return all(_cached(name, shard, revision) for shard in shards)
        if _cached(name, file, revision):
            return True
    return False


def _cached(name: str, file: str, revision: str | None) -> str | None:
    found = try_to_load_from_cache(name, file, revision=revision)
    return found if isinstance(found, str) else None


@contextmanager
def loading(role: str, name: str) -> Iterator[None]:
    """Load the `role` (such as "encoder") showing only downloads, and explain any failure."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    downloads = not are_progress_bars_disabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if downloads:
        enable_progress_bars()
    try:
        yield
    except (VaricapError, MemoryError):
        raise
    except Exception as error:  # the hub, its HTTP client and each model raise their own
        raise _explain(role, name, error) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def refuse_lost_weights(role: str, name: str, missing: Iterable[str]) -> None:
    """transformers would fill them in at random."""
    if lost := sorted(key for key in missing if "num_batches_tracked" not in key):
        raise VaricapError(
            f"The {role} {name} lacks {len(lost)} of its weights, such as {lost[0]}. "
            f"Choose another {_flag(role)}."
        )


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _explain(role: str, name: str, error: BaseException) -> VaricapError:
    causes = [error]
    while earlier := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(earlier)
    if "trust_remote_code" in str(error):
        return VaricapError(
            f"The {role} {name} needs its own code to run, and varicap runs none. "
            f"Choose another {_flag(role)}."
        )

    def caused_by(*kinds: type[Exception]) -> BaseException | None:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    if missing := caused_by(ImportError):
        return VaricapError(
            f"The {role} {name} needs a package that is missing or broken ({first_line(missing)}). "
            "Install it. torchvision is in varicap's `vision` extra, and timm in `detect`."
        )
    if caused_by(errors.GatedRepoError):
        return VaricapError(
            f"The {role} {name} is gated. Accept its terms on its page of the Hugging Face hub, "
            "and log in with `hf auth login`."
        )
    if caused_by(errors.RevisionNotFoundError):
        return VaricapError(
            f"The Hugging Face hub no longer has the commit of the {role} {name} that was used. "
            "Copy it from the cache of a machine that has it."
        )
    if caused_by(errors.RemoteEntryNotFoundError):
        return _incomplete(role, name, error)
    if caused_by(errors.RepositoryNotFoundError, errors.HFValidationError):
        return VaricapError(
            f"The {role} {name} is neither a folder nor a model that the Hugging Face hub shows "
            "you. Check the name, or log in with `hf auth login`."
        )
    if unreachable := caused_by(
        errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, errors.HfHubHTTPError
    ):
        return VaricapError(
            f"Cannot reach the Hugging Face hub to fetch {name} ({first_line(unreachable)}). Check "
            f"the name. Then, on a machine that can, run `hf download {name} --local-dir FOLDER`. "
            f"Copy the folder here, and pass {_flag(role)} FOLDER."
        )
    return _incomplete(role, name, error)


def _flag(role: str) -> str:
    return "--" + role.replace(" ", "-")


def _incomplete(role: str, name: str, error: BaseException) -> VaricapError:
    return VaricapError(
        f"Cannot load the {role} {name} ({first_line(error)}). It needs a config.json, a "
        "preprocessor_config.json and weights."
    )
