"""The kinds of hub model that can judge."""

import torch
import transformers

from varicap.core.devices import choose_device
from varicap.core.errors import VaricapError
from varicap.core.hub import Repository
from varicap.core.options import Precision
from varicap.judges.blip_vqa import BlipVqa, QuestionEncoder, encoder_digest, load_network
from varicap.judges.chat_answers import ChatAnswers
from varicap.judges.image_text import ImageTextJudge
from varicap.judges.questions import BLIP_VQA, CHAT, QuestionJudge
from varicap.judges.word_head import HEAD, WordHeadJudge
from varicap.pipeline.models import Judge


def pretrained_judge(name: str, device: str, precision: Precision) -> Judge:
    repository, place = Repository("judge", name), choose_device(device)
    config = repository.load(transformers.AutoConfig)
    if "BlipForQuestionAnswering" in (config.architectures or ()):
        return _blip_judge(repository, place, precision)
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


def _blip_judge(repository: Repository, device: torch.device, precision: Precision) -> Judge:
    """Use the head on the checkpoint that it was fitted to, and ask any other for yes or no."""
    network = load_network(repository, device, precision)
    judge: Judge
    if encoder_digest(network) == HEAD["encoder"]:
        del network.text_decoder, network.text_encoder.encoder.layer[HEAD["layers"] :]
        model = QuestionEncoder(network, repository, precision)
        judge = WordHeadJudge(f"{repository.signature}, head {HEAD['version']}", model)
    else:
        model = BlipVqa(network, repository, precision)
        judge = QuestionJudge(repository.signature, model, BLIP_VQA)
    judge.signature += ", approximate" if model.is_approximate else ""
    judge.same_on_any_threads = model.is_approximate
    return judge
