"""Five samples of one photo beside transformers' `generate`, and then the default `select`.

python benchmarks/pretrained.py PHOTO
"""

from pathlib import Path

import torch
import transformers
from cyclopts import App
from measure import median_seconds

import varicap
from varicap.data.photos import load_photo
from varicap.models.pretrained import DEFAULT_MODEL, DEFAULT_PROMPT, PretrainedOptions


def main(photo: Path, repeats: int = 3):
    ours = varicap.load()
    processor = transformers.AutoProcessor.from_pretrained(DEFAULT_MODEL, do_image_splitting=False)
    network = transformers.AutoModelForImageTextToText.from_pretrained(
        DEFAULT_MODEL, dtype=torch.float32
    )
    parts = [{"type": "image"}, {"type": "text", "text": DEFAULT_PROMPT}]
    chat = processor.apply_chat_template(
        [{"role": "user", "content": parts}], add_generation_prompt=True
    )
    # Both stop at the end of a sentence.
    ends = [network.generation_config.eos_token_id, processor.tokenizer.convert_tokens_to_ids(".")]

    def generate():
        torch.manual_seed(0)
        network.generate(
            **processor(text=chat, images=[load_photo(photo)], return_tensors="pt"),
            do_sample=True,
            top_k=0,
            num_return_sequences=5,
            max_new_tokens=PretrainedOptions().max_tokens,
            eos_token_id=ends,
        )

    works = {
        "generate": generate,
        "varicap sample": lambda: ours.caption(photo, decoder="sample"),
        "varicap select": lambda: ours.caption(photo),
    }
    for name, seconds in median_seconds(works, repeats).items():
        print(f"{name}: {seconds:.1f} s")


if __name__ == "__main__":
    App(default_command=main)()
