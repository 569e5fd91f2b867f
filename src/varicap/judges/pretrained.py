"""The kinds of hub model that can judge."""

import transformers

from varicap.captioning.models import Judge
from varicap.clients.hub import Repository
from varicap.devices import choose_device
from varicap.errors import VaricapError
from varicap.judges.image_text import ImageTextJudge
from varicap.judges.questions import BLIP_VQA, CHAT, QuestionJudge
from varicap.models.table import load_blip_vqa, load_chat_answers
from varicap.options import Precision


def pretrained_judge(name: str, device: str, precision: Precision) -> Judge:
    repository, place = Repository("judge", name), choose_device(device)
    config = repository.load(transformers.AutoConfig)
    if "BlipForQuestionAnswering" in (config.architectures or ()):
        vqa = load_blip_vqa(repository, place, precision)
        way = ", approximate" if vqa.is_approximate else ""
        judge = QuestionJudge(repository.signature + way, vqa, BLIP_VQA)
        judge.same_on_any_threads = vqa.is_approximate
        return judge
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        answers = load_chat_answers(name, repository.revision, place, precision)
        way = ", own shape" if answers.keeps_shape else ""
        return QuestionJudge(repository.signature + way, answers, CHAT)
    if type(config) in transformers.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING:
        return ImageTextJudge(name, device)
    raise VaricapError(
        f"{name} is a {config.model_type} model, which can't check a caption against a photo.",
        "choose another {judge}",
    )
