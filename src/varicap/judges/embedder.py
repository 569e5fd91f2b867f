"""A model such as SigLIP 2 or CLIP, which tells how well a caption fits a photo."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image

from varicap.core.devices import choose_device
from varicap.core.errors import VaricapError
from varicap.core.files import StrPath
from varicap.core.threads import read_ahead
from varicap.datasets.encoders.encoder import DEFAULT_ENCODER
from varicap.photos.decoding import Photo, load_photo
from varicap.scoring.metrics.ngrams import Floats

Item = TypeVar("Item", bound=Hashable)

_AT_ONCE = 32
_REMEMBERED = 30_000  # vectors
# CLIPScore's own (Hessel et al., 2021).
_CLIP_OPENING, _CLIP_WEIGHT = "A photo depicts ", 2.5


class ImageText:
    """Embeds captions and photos, and remembers the vectors, since both come again."""

    def __init__(self, name: StrPath | None, device: torch.device | str) -> None:
        import transformers

        from varicap.core.hub import Repository

        name = str(name or DEFAULT_ENCODER)
        repository = Repository("image-text model", name)
        self._model, _ = repository.network(transformers.AutoModel, dtype=torch.float32)
        if not all(hasattr(self._model, f"get_{each}_features") for each in ("text", "image")):
            raise VaricapError(
                f"{name} doesn't put texts and images in one space, as CLIP and SigLIP do.",
                "choose another {image_text_model}",
            )
        self._tokenizer = repository.load(transformers.AutoTokenizer)
        self._images = repository.image_processor()
        self._model.to(choose_device(str(device)))
        self._is_siglip = self._model.config.model_type.startswith("siglip")
        self._vectors: dict[Hashable, Floats] = {}
        self.signature = repository.signature
        self.cut_texts: list[str] = []

    def photos(self, paths: Sequence[Any]) -> Floats:
        return self._remembered(paths, self._embed_photos)

    def picture(self, photo: Image.Image) -> Floats:
        """Embed a photo that has no path to be remembered by."""
        return np.asarray(self._units([photo], self._embed_photos)[0], float)

    def texts(self, texts: Sequence[str]) -> Floats:
        if self._is_siglip:  # as it was trained
            return self._remembered(
                [each.lower().rstrip(". ") for each in texts], self._embed_texts
            )
        return self._remembered([_CLIP_OPENING + each for each in texts], self._embed_texts)

    def rescale(self, cosines: Floats) -> Floats:
        return cosines if self._is_siglip else _CLIP_WEIGHT * cosines.clip(0)

    def chances(self, cosines: Floats) -> Floats:
        """Return SigLIP's chance that each text is the photo's own, or else CLIP's score."""
        if not self._is_siglip:
            return self.rescale(cosines).clip(0, 1)
        logits = self._model.logit_scale.exp().item() * cosines + self._model.logit_bias.item()
        return np.asarray(1 / (1 + np.exp(-logits)))

    def _embed_photos(self, photos: Sequence[Photo]) -> Any:
        def read(photo: Photo) -> Any:
            return self._images([load_photo(photo)], return_tensors="pt")

        each = list(read_ahead(read, photos))
        inputs = {key: torch.cat([one[key] for one in each]) for key in each[0]}
        return self._model.get_image_features(**self._moved(inputs))

    def _embed_texts(self, texts: Sequence[str]) -> Any:
        longest = self._model.config.text_config.max_position_embeddings
        lengths = map(len, self._tokenizer(list(texts), verbose=False)["input_ids"])
        self.cut_texts += [t for t, length in zip(texts, lengths, strict=True) if length > longest]
        inputs = self._tokenizer(
            list(texts),
            # SigLIP reads its last position, and attends to the padding before it.
            padding="max_length" if self._is_siglip else "longest",
            return_attention_mask=not self._is_siglip,
            max_length=longest,
            truncation=True,
            return_tensors="pt",
        )
        return self._model.get_text_features(**self._moved(inputs))

    def _moved(self, inputs: Any) -> dict[str, torch.Tensor]:
        return {key: value.to(self._model.device) for key, value in inputs.items()}

    @torch.no_grad()
    def _units(self, items: Sequence[Any], embed: Callable[[Sequence[Any]], Any]) -> Any:
        with torch.autocast(self._model.device.type, enabled=False):
            vectors = embed(items).pooler_output
        return torch.nn.functional.normalize(vectors).cpu().numpy()

    def _remembered(self, items: Sequence[Item], embed: Callable[[Sequence[Item]], Any]) -> Floats:
        if len(self._vectors) > _REMEMBERED:
            self._vectors.clear()
        new = [item for item in dict.fromkeys(items) if item not in self._vectors]
        for start in range(0, len(new), _AT_ONCE):
            batch = new[start : start + _AT_ONCE]
            self._vectors |= dict(zip(batch, self._units(batch, embed), strict=True))
        return np.array([self._vectors[item] for item in items], float)
