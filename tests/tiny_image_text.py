"""Tiny random models that put texts and photos in one space."""

import tiny_pretrained
import torch
import transformers

LONGEST = 40


def save(folder, kind):
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        tiny_pretrained.save(folder / "text", "blip")
    )
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": LONGEST, **sizes}
    text |= {"eos_token_id": tokenizer.sep_token_id, "bos_token_id": 0, "pad_token_id": 0}
    vision = {"image_size": 16, "patch_size": 8, **sizes}
    config = getattr(transformers, f"{kind}Config")(text_config=text, vision_config=vision)
    model = transformers.AutoModel.from_config(config)
    for name, weight in model.named_parameters():
        # A direction that texts and photos share, so that no seed makes every cosine negative.
        if name.endswith("projection.weight"):
            weight.data += torch.eye(*weight.shape)
        elif name.endswith(
            ("final_layer_norm.bias", "post_layernorm.bias", "head.bias", "head.mlp.fc2.bias")
        ):
            weight.data += 2
    model.save_pretrained(folder)
    size = {"height": 16, "width": 16}
    getattr(transformers, f"{kind}ImageProcessorPil")(size=size, crop_size=size).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return folder
