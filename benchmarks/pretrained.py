"""A selected set from BLIP-large, beside five plain samples from transformers' `generate`.

python benchmarks/pretrained.py PHOTO... [--pool N]...
"""

from functools import partial
from pathlib import Path

import torch
import transformers
from cyclopts import App
from measure import median_seconds

import varicap
from varicap.captioning.presets import DEFAULT_MODEL
from varicap.data.photos import load_photo
from varicap.models.pretrained.captioner import ONE_SENTENCE
from varicap.models.pretrained.loading import default_prompt


def main(*photos: Path, pool: tuple[int, ...] = (), repeats: int = 3):
    ours, prompt = varicap.load(), default_prompt(DEFAULT_MODEL)
    processor = transformers.AutoProcessor.from_pretrained(DEFAULT_MODEL)
    network = transformers.AutoModelForImageTextToText.from_pretrained(DEFAULT_MODEL)

    def generate():
        torch.manual_seed(0)
        for photo in photos:
            network.generate(
                **processor(text=prompt, images=[load_photo(photo)], return_tensors="pt"),
                do_sample=True,
                num_return_sequences=5,
                max_new_tokens=ONE_SENTENCE,
            )

    select, unchecked = partial(ours.caption, photos), varicap.load(judge="none").caption
    works = {"generate": generate, "unchecked": partial(unchecked, photos), "select": select}
    works |= {f"select from {size}": partial(select, pool=size) for size in pool}
    seconds = median_seconds(works, repeats)
    for name, each in seconds.items():
        print(f"{name}: {each / len(photos):.2f} s a photo, x {each / seconds['generate']:.2f}")


if __name__ == "__main__":
    App(default_command=main)()
