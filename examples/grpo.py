"""Tune a vision-language model with TRL, towards captions that are accurate, true and varied.

python examples/grpo.py MODEL FOLDER OUT [STEPS]

FOLDER has photos, each with its captions in a .txt beside it.
"""

import sys
from functools import partial
from pathlib import Path

import torch
from datasets import Dataset, Image
from trl import GRPOConfig, GRPOTrainer

from varicap.trl import cider_reward, diversity_reward, truth_reward

PROMPT = [{"role": "user", "content": "Describe this photo in one sentence."}]


def main(model, folder, out, steps=100):
    photos = sorted(each for each in Path(folder).iterdir() if each.suffix in (".jpg", ".png"))
    captions = [each.with_suffix(".txt").read_text("utf-8").splitlines() for each in photos]
    columns = {"image": [*map(str, photos)], "captions": captions, "prompt": [PROMPT] * len(photos)}
    settings = GRPOConfig(
        out,
        max_steps=int(steps),
        num_generations=4,
        per_device_train_batch_size=4,  # a multiple of the above, so that a group stays together
        max_completion_length=32,
        reward_weights=[1, 1, 2],
        logging_steps=1,
        use_cpu=not torch.accelerator.is_available(),
        bf16=False,
    )
    trainer = GRPOTrainer(
        model,
        reward_funcs=[partial(cider_reward, corpus=captions), truth_reward, diversity_reward],
        args=settings,
        train_dataset=Dataset.from_dict(columns).cast_column("image", Image()),
    )
    trainer.train()
    return trainer


if __name__ == "__main__":
    main(*sys.argv[1:])
