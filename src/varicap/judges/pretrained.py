"""The kinds of hub model that can judge."""

import hashlib

import torch
import transformers

from varicap.core.devices import choose_device, photos_at_once
from varicap.core.errors import VaricapError
from varicap.core.fitted import FITTED
from varicap.core.hub import Repository
from varicap.core.options import Precision
from varicap.judges.blip_vqa import BlipVqa, QuestionEncoder, load_network
from varicap.judges.chat_answers import ChatAnswers
from varicap.judges.chat_states import ChatStates
from varicap.judges.image_text import ImageTextJudge
from varicap.judges.questions import BLIP_VQA, CHAT, QuestionJudge
from varicap.judges.word_head import WordHeadJudge
from varicap.pipeline import presets
from varicap.pipeline.models import Judge

HEADS = FITTED["judges"]["word-head"]


def pretrained_judge(name: str, device: str, precision: Precision, *, is_default: bool) -> Judge:
    repository, place = Repository("judge", name), choose_device(device)
    config = repository.load(transformers.AutoConfig)
    if "BlipForQuestionAnswering" in (config.architectures or ()):
        return _blip_judge(repository, place, precision, is_default)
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


def digest_of(part: torch.nn.Module) -> str:
    """Tell a checkpoint by some of its weights, under any name and in any precision."""
    digest = hashlib.sha256()
    for weight in part.parameters():
        digest.update(weight.detach().bfloat16().view(torch.int16).cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _blip_judge(
    repository: Repository, device: torch.device, precision: Precision, is_default: bool
) -> Judge:
    """Use a head on the checkpoints that it was fitted to, and ask any other for yes or no."""
    network = load_network(repository, device, precision)
    judge: Judge
    if digest_of(network.text_encoder.encoder.layer[0].crossattention) == HEADS["encoder"]:
        del network.text_decoder, network.text_encoder.encoder.layer[HEADS["layers"] :]
        model = QuestionEncoder(network, repository, precision)
        signature = f"{repository.signature}, head {HEADS['version']}"
        judge = WordHeadJudge(signature, [model], HEADS["alone"])
        if is_default:
            chat = _chat_states(device, precision)
            if digest_of(chat.decoder.norm) == HEADS["chat_model"]:
                judge = WordHeadJudge(f"{signature} with SmolVLM", [model, chat], HEADS["both"])
    else:
        model = BlipVqa(network, repository, precision)
        judge = QuestionJudge(repository.signature, model, BLIP_VQA)
    judge.signature += ", approximate" if model.is_approximate else ""
    judge.same_on_any_threads = model.is_approximate
    judge.photos_at_once = photos_at_once(device)
    return judge


def _chat_states(device: torch.device, precision: Precision) -> ChatStates:
    try:
        return ChatStates(presets.PROMPTED_MODEL, HEADS["chat_layers"], device, precision)
    except VaricapError as error:
        alone = f"to judge without it, name {presets.DEFAULT_JUDGE} with {{judge}}"
        raise VaricapError(error.cause, *error.remedies, alone) from error
