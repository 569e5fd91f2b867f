"""The models, by the names that `--model` takes."""

import re
from pathlib import Path

from varicap.errors import unknown
from varicap.files import StrPath
from varicap.models.adaatt import AdaptiveAttention
from varicap.models.aoa import AttentionOnAttention
from varicap.models.att2in import Att2in
from varicap.models.captioner import Captioner
from varicap.models.cvae import Cvae, GmmCvae
from varicap.models.meshed_memory import MeshedMemoryTransformer
from varicap.models.object_relation import ObjectRelationTransformer
from varicap.models.pretrained import Pretrained
from varicap.models.transformer import Transformer
from varicap.models.updown import UpDown
from varicap.models.vat import VariationalTransformer
from varicap.models.word_level import WordLevel

MODELS: dict[str, type[WordLevel]] = {
    "transformer": Transformer,
    "updown": UpDown,
    "vat": VariationalTransformer,
    "att2in": Att2in,
    "adaatt": AdaptiveAttention,
    "aoa": AttentionOnAttention,
    "object-relation": ObjectRelationTransformer,
    "meshed-memory": MeshedMemoryTransformer,
    "cvae": Cvae,
    "gmm-cvae": GmmCvae,
}


def find_model(name: str) -> type[Captioner]:
    """The class for a name of the table, or for what `pretrained_name` gave."""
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
