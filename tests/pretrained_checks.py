"""Loading a tiny pretrained model, and comparing it with transformers' own `generate`."""

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from varicap.datasets.batches import Images
from varicap.models.decoding.sampling import generate, likeliest
from varicap.models.pretrained.captioner import Pretrained, PretrainedOptions
from varicap.text.caption import FIRST_WORD

PHOTOS = [
    Image.fromarray(each)
    for each in np.random.default_rng(0).integers(256, size=(3, 4, 4, 3), dtype=np.uint8)
]
# A square, a wide photo and a tall one, which chat models read as unequal numbers of tokens.
SHAPES = [
    photo.resize(size, Image.Resampling.NEAREST)
    for photo, size in zip(PHOTOS, [(100, 100), (240, 110), (110, 350)], strict=True)
]


def load(folder, tuned=True, places=0):
    options = PretrainedOptions(max_tokens=10, style="sentence", places=places)
    torch.manual_seed(0)
    model = Pretrained(Pretrained.blueprint(str(folder), options, "ptb"), tuned=tuned).eval()
    with torch.no_grad():
        for weight in model.parameters():  # half of them start at zero
            weight += 0.05 * torch.randn_like(weight)
    return model


def features(model, photos=PHOTOS):
    return Images.stack([each[:2] for each in model.network(photos)])


def usual_inputs(folder, config, prompt, photo):
    """As each family's own documentation makes them."""
    if config.model_type == "vision-encoder-decoder":
        images = transformers.ViTImageProcessorPil.from_pretrained(folder)
        opening = transformers.AutoTokenizer.from_pretrained(folder).encode(prompt)
        start = torch.tensor([[config.decoder_start_token_id, *opening]])
        return {"decoder_input_ids": start, **images(photo, return_tensors="pt")}
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    if config.model_type in ("idefics3", "smolvlm"):
        processor.image_processor.do_image_splitting = processor.image_processor.do_resize = False
    if processor.chat_template:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
    if config.model_type == "git":
        opening = torch.tensor([processor.tokenizer.encode(prompt)[:-1]])
        return {"input_ids": opening, **processor(images=photo, return_tensors="pt")}
    inputs = processor(text=prompt, images=[photo], return_tensors="pt")
    inputs.pop("labels", None)
    return inputs


def assert_greedy_equals_generate(model, network, folder, photos=PHOTOS, prompts=None):
    """Compare one batch with `generate` on each photo, under the rules that make a sentence."""
    prompts = prompts or [None] * len(photos)
    ours = generate(model, model.read(photos, prompts), 1, likeliest).tokens[:, 0]
    ends, codec = model.network.end_tokens, model.vocabulary
    stops = [*ends, *(each - FIRST_WORD for each in codec.sentence_ends)]
    banned = [each - FIRST_WORD for each in codec.special if each - FIRST_WORD not in ends]
    forced = network.generation_config.forced_bos_token_id

    if not model.network.family.keeps_shape:
        photos = map(model.shrink, photos)
    for photo, prompt, ids in zip(photos, prompts, ours.tolist(), strict=True):
        theirs, calls = [], []

        def rules(_, scores, theirs=theirs, calls=calls):
            calls.append(None)
            if forced is None or len(calls) > 1:
                scores[:, banned if theirs else banned + stops] = -torch.inf
                theirs.append(int(scores.argmax()))
            return scores

        inputs = usual_inputs(folder, network.config, prompt or model.network.prompt, photo)
        network.generate(**inputs, max_new_tokens=model.max_length + 1, logits_processor=[rules])
        end = next((n + 1 for n, token in enumerate(theirs) if token in stops), None)
        expected = [token for token in theirs[:end][: model.max_length] if token not in ends]
        assert [each - FIRST_WORD for each in ids if each] == expected
    assert ours.count_nonzero() > 2 * len(ours)
