"""The models, by the names that `--model` takes."""

from varicap.models.captioner import Captioner
from varicap.models.transformer import Transformer
from varicap.models.updown import UpDown
from varicap.models.vat import VariationalTransformer

MODELS: dict[str, type[Captioner]] = {
    "transformer": Transformer,
    "updown": UpDown,
    "vat": VariationalTransformer,
}
