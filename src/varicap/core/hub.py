"""Loading from the Hugging Face hub or a folder: no foreign code, a fixed commit, clear errors."""

import fnmatch
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import errors, get_cached_repo_tree, snapshot_download
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from varicap.core.errors import VaricapError
from varicap.core.fitted import FITTED
from varicap.core.progress import say

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja"]
# Many repositories have their weights in both formats, and the first is enough.
_SAFETENSORS = ["model.safetensors", "model-*.safetensors", "model.safetensors-*"]
_PYTORCH = ["pytorch_model.bin", "pytorch_model-*.bin"]


class Repository:
    """A model's files: a folder, or one commit in the hub's cache. Weights come when they are used.

    The commit is `revision`, or else a cached one, or else the one that varicap pins or the newest.
    What the cache has is loaded without a request.
    """

    def __init__(self, role: str, name: str, revision: str | None = None) -> None:
        """Find a model's files. `role`, such as "encoder", names it and its option in messages."""
        self._role, self.name, self.folder = role, name, Path(name)
        self._option = "{" + re.sub("[ -]", "_", role) + "}"
        self.revision: str | None = None
        self._sizes: dict[str, int] = {}  # of the commit's files, where they are known
        if self.folder.is_dir():
            return
        with self.loading():
            pinned = FITTED["models"].get(name, {}).get("commit")
            for cached in (pinned, None):
                with suppress(errors.LocalEntryNotFoundError):
                    revision = revision or self._snapshot([], cached, offline=True).name
            revision = revision or pinned
            self._settle_on(revision)
            self.folder = self._snapshot(_SETTINGS, revision, offline=self._has(_SETTINGS))
            self._settle_on(self.folder.name)

    @property
    def signature(self) -> str:
        return f"{self.name}@{self.revision[:12]}" if self.revision else self.name

    def fetch(self, patterns: list[str]) -> None:
        if self._sizes and not self._has(patterns):
            size = sum(self._sizes[name] for name in self._named(patterns))
            say(f"Downloading {self.name}, about {size / 1e9:.1f} GB. This is done once.")
            with self.loading():
                self._snapshot(patterns, self.revision, offline=False)

    def load(self, kind: Any, **keywords: Any) -> Any:
        """Call `kind.from_pretrained` on these files."""
        with self.loading():
            # Left unset, transformers would ask whether to run the model's own code.
            return kind.from_pretrained(
                self.folder, trust_remote_code=False, local_files_only=True, **keywords
            )

    def image_processor(self) -> Any:
        # With Pillow, so that features don't depend on what else is installed.
        return self.load(AutoImageProcessor, backend="pil")

    def network(self, kind: Any, optional: str = "", **keywords: Any) -> tuple[Any, bool]:
        """The model, ready to run, and whether it has the weights that are named `optional`."""
        self.fetch(_SAFETENSORS if self._named(_SAFETENSORS) else _PYTORCH)
        # On a GPU, transformers would otherwise download kernels and run them.
        network, report = self.load(kind, output_loading_info=True, use_kernels=False, **keywords)
        missing = {key for key in report["missing_keys"] if "num_batches_tracked" not in key}
        # transformers fills them in at random.
        if lost := sorted(key for key in missing if not optional or optional not in key):
            raise self._error(f"lacks {len(lost)} of its weights, such as {lost[0]}.", unfit=True)
        network.name_or_path = network.config.name_or_path = self.name  # adapters record it
        return network.eval(), not missing

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Show only downloads, and explain any failure."""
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
            raise self._explain(error) from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()

    def _snapshot(self, patterns: list[str], revision: str | None, *, offline: bool) -> Path:
        download = partial(snapshot_download, allow_patterns=patterns, ignore_patterns="*/*")
        return Path(download(self.name, revision=revision, local_files_only=offline))

    def _settle_on(self, revision: str | None) -> None:
        self.revision = revision
        with suppress(errors.CachedRepoTreeNotFoundError):
            files = get_cached_repo_tree(self.name, revision=self.revision)
            self._sizes = {each.path: each.size for each in files}

    def _named(self, patterns: list[str]) -> list[str]:
        return [name for each in patterns for name in fnmatch.filter(self._sizes, each)]

    def _has(self, patterns: list[str]) -> bool:
        """Whether the cache is known to have all these files."""
        with suppress(errors.LocalEntryNotFoundError):
            return bool(self._sizes and self._snapshot(patterns, self.revision, offline=True))
        return False

    def _error(self, predicate: str, *, unfit: bool = False) -> VaricapError:
        remedies = [f"choose another {self._option}"] if unfit else []
        return VaricapError(f"The {self._role} {self.name} {predicate}", *remedies)

    def _explain(self, error: BaseException) -> VaricapError:
        causes = [error]
        while earlier := causes[-1].__cause__ or causes[-1].__context__:
            causes.append(earlier)

        def caused_by(*kinds: type[Exception]) -> BaseException | None:
            return next((cause for cause in causes if isinstance(cause, kinds)), None)

        if "trust_remote_code" in str(error):
            return self._error("needs its own code to run, and varicap runs none.", unfit=True)
        if missing := caused_by(ImportError):
            return self._error(
                f"needs a package that is missing or broken ({first_line(missing)}). Install it. "
                "torchvision is in varicap's `vision` extra, and timm in `detect`."
            )
        if caused_by(errors.GatedRepoError):
            return self._error(
                "is gated. Accept its terms on its page of the Hugging Face hub, and log in with "
                "`hf auth login`."
            )
        if caused_by(errors.RevisionNotFoundError):
            return self._error(
                "is no longer on the Hugging Face hub at the commit that was used. Copy that from "
                "the cache of a machine that has it."
            )
        if caused_by(errors.RepositoryNotFoundError, errors.HFValidationError):
            return self._error(
                "is neither a folder nor a model that the Hugging Face hub shows you. Check the "
                "name, or log in with `hf auth login`."
            )
        if unreachable := caused_by(
            errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, errors.HfHubHTTPError
        ):
            return VaricapError(
                f"Cannot reach the Hugging Face hub to fetch {self.name} "
                f"({first_line(unreachable)}). Check the name. Then, on a machine that can, run "
                f"`hf download {self.name} --local-dir FOLDER`.",
                f"copy the folder here, and pass it as {self._option}",
            )
        return VaricapError(
            f"Cannot load the {self._role} {self.name} ({first_line(error)}). It needs a "
            "config.json, a preprocessor_config.json and weights."
        )


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200]
