"""Randomly initialised vision-language models of the supported families, saved as folders."""

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from varicap.data import scenes

CHAT = (
    "{% for message in messages %}User:{% for part in message['content'] %}"
    "{{ '<image>' if part['type'] == 'image' else part['text'] }}{% endfor %}<end_of_utterance>\n"
    "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)
SPECIAL = ["<pad>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
VISION = SIZES | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def save(folder, family):
    """`family` is idefics3, on Llama, or llava, on Qwen2."""
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        scenes._SENTENCES * 2, 340, special_tokens=SPECIAL, show_progress=False
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, pad_token=SPECIAL[0], eos_token=SPECIAL[1]
    )
    text = SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
    text |= {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1}
    if family == "idefics3":
        config = transformers.Idefics3Config(
            vision_config=VISION,
            text_config=text | {"model_type": "llama"},
            image_token_id=2,
            pad_token_id=0,
        )
        images = transformers.Idefics3ImageProcessorPil(max_image_size={"longest_edge": 32})
        processor = transformers.Idefics3Processor(images, tokenizer, 4, chat_template=CHAT)
    else:
        config = transformers.LlavaConfig(
            vision_config=VISION | {"model_type": "clip_vision_model"},
            text_config=text | {"model_type": "qwen2"},
            image_token_index=2,
        )
        images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
        processor = transformers.LlavaProcessor(
            images, tokenizer, 8, "default", chat_template=CHAT, num_additional_image_tokens=1
        )
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
