"""An object detector of transformers, such as DETR, as an encoder whose regions are objects."""

from collections.abc import Sequence

import torch
import transformers
from PIL import Image

from varicap.core.devices import choose_device
from varicap.core.errors import VaricapError
from varicap.core.hub import Repository
from varicap.datasets.encoders.encoder import EncodedPhoto, EncoderSpec

_CONFIDENCE = 0.7
# As with bottom-up features, the likeliest guesses make up the number where few objects are found.
_FEWEST_REGIONS, _MOST_REGIONS = 10, 36
_LONGEST_SIDE = 1333
_LONGEST_SHAPE = 8  # a sliver would be resized to nothing, so it is squashed to this


class Detector:
    """Encodes objects, likeliest first, after region 0: the whole photo, as all queries' mean."""

    def __init__(self, spec: EncoderSpec, device: torch.device | str) -> None:
        target = choose_device(str(device))
        repository = Repository("detector", spec.name, spec.revision)
        config = repository.load(transformers.AutoConfig)
        if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise VaricapError(
                f"{spec.name} is no object detector.",
                "pass it as {encoder}",
                "choose one such as {detector:facebook/detr-resnet-50}",
            )
        model, _ = repository.network(transformers.AutoModelForObjectDetection, dtype=torch.float32)
        self._model, self._processor = model.to(target), repository.image_processor()

    def shrink(self, photo: Image.Image) -> Image.Image:
        scale = min(1, _LONGEST_SIDE / max(photo.size))
        least = -(-round(scale * max(photo.size)) // _LONGEST_SHAPE)
        width, height = (max(least, round(scale * side)) for side in photo.size)
        return photo.resize((width, height), Image.Resampling.BICUBIC)

    def __call__(self, photos: Sequence[Image.Image]) -> list[EncodedPhoto]:
        # One at a time: padding to a neighbour's shape would change a photo's features.
        return [self._detect(self.shrink(photo)) for photo in photos]

    @torch.inference_mode()
    def _detect(self, photo: Image.Image) -> EncodedPhoto:
        pixels = self._processor([photo], do_pad=False, return_tensors="pt")["pixel_values"]
        output = self._model(pixel_values=pixels.to(self._model.device))
        logits, names = output.logits[0], self._model.config.id2label
        # Some detectors have a last class for "no object", and others judge each class alone.
        chances = logits.softmax(-1)[:, :-1] if logits.shape[1] > len(names) else logits.sigmoid()
        confidence, labels = chances.max(-1)
        found = min(int((confidence >= _CONFIDENCE).sum()), _MOST_REGIONS)
        kept = confidence.argsort(descending=True, stable=True)[: max(found, _FEWEST_REGIONS)]
        queries = output.last_hidden_state[0, -len(logits) :]
        centres, sizes = output.pred_boxes[0, kept].chunk(2, dim=1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).clamp(0, 1)
        return EncodedPhoto(
            torch.cat([queries.mean(0, keepdim=True), queries[kept]]).cpu().numpy(),
            torch.cat([boxes.new_tensor([[0, 0, 1, 1]]), boxes]).cpu().numpy(),
            [names[label] for label in labels[kept[:found]].tolist()],
        )
