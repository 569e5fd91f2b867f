"""The judges. Each is built from a model's name and a device, and says which names it `suits`."""

from varicap.captioning.pipeline import Judge
from varicap.files import StrPath
from varicap.judges.image_text import ImageTextJudge

JUDGES = [ImageTextJudge]


def load_judge(model: StrPath | None, device: str) -> Judge:
    name = None if model is None else str(model)
    return next(each for each in JUDGES if each.suits(name))(name, device)
