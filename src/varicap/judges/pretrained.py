"""The kinds of hub model that can judge."""

import transformers

from varicap.core.devices import choose_device
from varicap.core.errors import VaricapError
from varicap.core.hub import Repository
from varicap.core.options import Precision
from varicap.judges.blip_vqa import BlipVqa
from varicap.judges.chat_answers import ChatAnswers
from varicap.judges.image_text import ImageTextJudge
from varicap.judges.questions import BLIP_VQA, CHAT, QuestionJudge
from varicap.pipeline.models import Judge


def pretrained_judge(name: str, device: str, precision: Precision) -> Judge:
    repository, place = Repository("judge", name), choose_device(device)
    config = repository.load(transformers.AutoConfig)
    if "BlipForQuestionAnswering" in (config.architectures or ()):
        vqa = BlipVqa(repository, place, precision)
        way = ", approximate" if vqa.is_approximate else ""
        judge = QuestionJudge(repository.signature + way, vqa, BLIP_VQA)
        judge.same_on_any_threads = vqa.is_approximate
        return judge
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        answers = ChatAnswers(name, repository.revision, place, precision)
        way = ", own shape" if answers.keeps_shape else ""
        return QuestionJudge(repository.signature + way, answers, CHAT)
    if type(config) in transformers.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING:
        return ImageTextJudge(name, device)
    raise VaricapError(
        f"{name} is a {config.model_type} model, which can't check a caption against a photo.",
        "choose another {judge}",
    )
