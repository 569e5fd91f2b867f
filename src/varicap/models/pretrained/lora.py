"""peft's adapters on the linear layers of a network's language model."""

import copy
import json
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from peft import LoraConfig, get_peft_model
from torch import nn
from transformers.pytorch_utils import Conv1D

from varicap.core.files import atomic

TUNED, FROZEN = "default", "sampler"


class Lora:
    def __init__(self, network: Any, path: str | None, rank: int) -> None:
        part = network.get_decoder() if path is None else network.get_submodule(path)
        self._path = next(name for name, module in network.named_modules() if module is part)
        layers = {
            name: layer
            for name, layer in part.named_modules()
            if isinstance(layer, nn.Linear | Conv1D)
            and layer is not network.get_output_embeddings()
        }
        patterns = {re.sub(r"\d+", r"\\d+", re.escape(name)) for name in layers}
        self._config = LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            target_modules=rf"{re.escape(self._path)}\.({'|'.join(sorted(patterns))})",
            fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
        )
        self._network = network
        self._model: Any = get_peft_model(network, self._config)

    def add(self, adapter: str) -> nn.ParameterDict:
        self._model.add_adapter(adapter, copy.copy(self._config))
        return self.weights(adapter)

    def weights(self, adapter: str) -> nn.ParameterDict:
        """Return the adapter's weights under the names that checkpoints have."""
        suffix = f".{adapter}.weight"
        part = self._network.get_submodule(self._path)
        return nn.ParameterDict(
            [
                (name.removeprefix("layers.").removesuffix(suffix).replace(".", "-"), weight)
                for name, weight in part.named_parameters()
                if name.endswith(suffix)
            ]
        )

    def use(self, adapter: str) -> None:
        if self._model.active_adapter != adapter:
            self._model.set_adapter(adapter, inference_mode=adapter == FROZEN)

    def merge(self) -> None:
        """Add the adapter to the network's own weights, which spares two products a layer."""
        self._model.merge_and_unload()

    def export(self, folder: Path, revision: str | None) -> None:
        self._model.peft_config[TUNED].revision = revision
        base = Path(self._network.name_or_path)
        with TemporaryDirectory() as written:
            self._model.save_pretrained(
                written, selected_adapters=[TUNED], save_embedding_layers=False
            )
            folder.mkdir(exist_ok=True)
            for path in Path(written).iterdir():
                if path.suffix in (".json", ".md") and base.is_absolute():  # the run may be shared
                    text = path.read_text("utf-8")
                    for spelled in (json.dumps(str(base))[1:-1], str(base)):
                        text = text.replace(spelled, base.name)
                    path.write_text(text, "utf-8")
                with atomic(folder / path.name) as partial:
                    shutil.copyfile(path, partial)
