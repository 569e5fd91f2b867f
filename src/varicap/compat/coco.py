"""The tokeniser and the evaluator that take pycocotools' annotations."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from varicap.captions.inputs import as_id, check_caption
from varicap.compat.scorers import Bleu, Cider, Meteor, Rouge, Texts
from varicap.core.errors import NotInstalledError, VaricapError, counted, list_ids, warn
from varicap.text import ptb

Annotations = Mapping[Any, Sequence[Mapping[str, Any]]]


class PTBTokenizer:
    def tokenize(self, captions_for_image: Annotations) -> dict[Any, list[str]]:
        """Turn `{id: [{"caption": text}]}` into `{id: [tokenised text]}`.

        As in the original, a caption's last token can depend on how the next caption starts.
        """
        images, captions = [], []
        for image, annotations in captions_for_image.items():
            for annotation in annotations:
                if not isinstance(annotation, Mapping) or "caption" not in annotation:
                    raise VaricapError(f"Image {image!r} must have a list of {{'caption': text}}.")
                check_caption(annotation["caption"], f"Image {image!r}")
                images.append(image)
                captions.append(annotation["caption"])
        tokenized: dict[Any, list[str]] = {}
        for image, caption, following in zip_longest(images, captions, captions[1:], fillvalue=""):
            tokenized.setdefault(image, []).append(" ".join(ptb.split(caption, following)))
        return tokenized


class COCOEvalCap:
    """Scores `cocoRes` against `coco` on the images in `params["image_id"]`, without SPICE."""

    def __init__(self, coco: Any, cocoRes: Any) -> None:
        self.coco = coco
        self.cocoRes = cocoRes
        self.params = {"image_id": coco.getImgIds()}
        self.eval: dict[str, float] = {}
        self.imgToEval: dict[Any, dict[str, Any]] = {}
        self.evalImgs: list[dict[str, Any]] = []

    def evaluate(self) -> None:
        gts, res = self._tokenize(self.coco, "coco"), self._tokenize(self.cocoRes, "cocoRes")
        for order, result in enumerate(zip(*Bleu().compute_score(gts, res), strict=True), 1):
            self._record(f"Bleu_{order}", gts, *result)
        try:
            self._record("METEOR", gts, *Meteor().compute_score(gts, res))
        except NotInstalledError as error:
            warn(str(error))
        self._record("ROUGE_L", gts, *Rouge().compute_score(gts, res))
        self._record("CIDEr", gts, *Cider().compute_score(gts, res))
        self.setEvalImgs()

    def setEval(self, score: float, method: str) -> None:
        self.eval[method] = score

    def setImgToEvalImgs(self, scores: Iterable[float], imgIds: Iterable[Any], method: str) -> None:
        for image, score in zip(imgIds, scores, strict=True):
            self.imgToEval.setdefault(image, {"image_id": image})[method] = score

    def setEvalImgs(self) -> None:
        self.evalImgs = list(self.imgToEval.values())

    def _tokenize(self, coco: Any, name: str) -> Texts:
        known = {as_id(image): found for image, found in coco.imgToAnns.items()}
        chosen = {image: known.get(as_id(image), []) for image in self.params["image_id"]}
        if missing := [as_id(image) for image, found in chosen.items() if not found]:
            raise VaricapError(
                f"{counted(len(missing), 'image', 'has', 'have')} no captions in {name}: "
                f"{list_ids(missing)}. To score a subset, set `params['image_id'] = "
                "cocoRes.getImgIds()`."
            )
        return PTBTokenizer().tokenize(chosen)

    def _record(self, name: str, images: Texts, score: float, scores: Iterable[float]) -> None:
        self.setEval(score, name)
        self.setImgToEvalImgs(scores, images, name)
        print(f"{name}: {score:.3f}")
