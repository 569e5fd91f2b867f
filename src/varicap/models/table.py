"""The models, by the names that `--model` takes."""

import re
from pathlib import Path

from varicap.core.errors import unknown
from varicap.core.files import StrPath
from varicap.core.plugins import imported_class, is_plugin
from varicap.models.blueprint import Blueprint
from varicap.models.captioner import Captioner
from varicap.models.pretrained.captioner import Pretrained
from varicap.models.scratch.adaatt import AdaptiveAttention
from varicap.models.scratch.aoa import AttentionOnAttention
from varicap.models.scratch.apn import AutoParsing
from varicap.models.scratch.att2in import Att2in
from varicap.models.scratch.cvae import Cvae, GmmCvae
from varicap.models.scratch.mac import Mac
from varicap.models.scratch.meshed_memory import MeshedMemoryTransformer
from varicap.models.scratch.object_relation import ObjectRelationTransformer
from varicap.models.scratch.places import Places
from varicap.models.scratch.sgae import Sgae
from varicap.models.scratch.transformer import Transformer
from varicap.models.scratch.updown import UpDown
from varicap.models.scratch.vat import VariationalTransformer

MODELS: dict[str, type[Captioner]] = {
    "transformer": Transformer,
    "updown": UpDown,
    "vat": VariationalTransformer,
    "att2in": Att2in,
    "adaatt": AdaptiveAttention,
    "aoa": AttentionOnAttention,
    "object-relation": ObjectRelationTransformer,
    "meshed-memory": MeshedMemoryTransformer,
    "mac": Mac,
    "sgae": Sgae,
    "apn": AutoParsing,
    "cvae": Cvae,
    "gmm-cvae": GmmCvae,
    "places": Places,
}
PRETRAINED_OPTIONS = Pretrained.options_type


def find_model(name: str) -> type[Captioner]:
    """The class for a name of the table, for a user's own, or for what `pretrained_name` gave."""
    if is_plugin(name):
        return imported_class(name, Captioner)  # type: ignore[type-abstract]
    if isinstance(name, str) and (name in MODELS or "/" in name):
        return MODELS.get(name, Pretrained)
    raise unknown("model", name, MODELS)


def pretrained_name(source: StrPath) -> str | None:
    """The hub id, or the model folder's full path, that `source` stands for, if it is either."""
    path = Path(source)
    if (path / "config.json").is_file():
        return path.resolve().as_posix()
    # runs/typo looks like a hub id, but is more likely meant as a folder.
    is_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix()) and not path.parent.is_dir()
    return path.as_posix() if is_id else None


def untuned_blueprint(name: str, prompt: str | None, tokenizer: str) -> Blueprint:
    """Describe the untuned model that `pretrained_name` gave."""
    return Pretrained.blueprint(name, PRETRAINED_OPTIONS(prompt=prompt), tokenizer)


def load_untuned(blueprint: Blueprint) -> Captioner:
    return Pretrained(blueprint, tuned=False)
