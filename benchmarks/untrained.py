"""Captioning with an untrained BLIP-large and BLIP-VQA, for a machine with no hub.

python benchmarks/untrained.py FOLDER [--device cuda] [--photos 256] [--profile]

Words are drawn by their frequency in the generated scenes' captions, so that captions are English
and as long as real ones. They share fewer prefixes, which costs a CPU time but not a card.
"""

import cProfile
import pstats
from collections import Counter
from pathlib import Path

import numpy as np
import torch
import transformers
from cyclopts import App
from measure import median_seconds
from PIL import Image

import varicap
from varicap.captions import inputs
from varicap.datasets.scenes import draw_scenes
from varicap.text.tokenizer import tokenize

IDS, LONGEST, PHOTO = 30524, 20, (640, 480)
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}


def save_models(folder):
    """Save BLIP-large and BLIP-VQA."""
    drawn = inputs.load(draw_scenes(folder / "scenes", {"train": 100}), "references").captions
    counts = Counter(w for each in drawn.values() for c in each for w in (*tokenize(c), "[SEP]"))
    words = list(dict.fromkeys([*SPECIAL, "yes", "no", *counts, *map(str, range(IDS))]))[:IDS]
    tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
    images = transformers.BlipImageProcessorPil()
    text = {"bos_token_id": 2, "sep_token_id": 3, "num_attention_heads": 12}
    torch.manual_seed(0)
    captioner = transformers.BlipForConditionalGeneration(
        transformers.BlipConfig(text_config=text, vision_config=LARGE | {"num_hidden_layers": 24})
    )
    head = captioner.text_decoder.cls.predictions
    head.bias.data[:] = head.decoder.bias.data[:] = torch.tensor(
        [counts[word] + 1e-9 for word in words]
    ).log()
    judge = transformers.BlipForQuestionAnswering(transformers.BlipConfig(text_config=text))
    for name, network in {"captioner": captioner, "judge": judge}.items():
        network.save_pretrained(folder / name)
        transformers.BlipProcessor(images, tokenizer).save_pretrained(folder / name)


def save_photos(folder, count):
    random, paths = np.random.default_rng(0), [folder / f"{n}.jpg" for n in range(count)]
    for path in paths:
        patches = random.integers(0, 256, (48, 64, 3), np.uint8)
        Image.fromarray(patches).resize(PHOTO).save(path)
    return paths


def main(
    folder: Path, device: str = "cpu", photos: int = 8, repeats: int = 3, profile: bool = False
):
    if not (folder / "judge").exists():
        save_models(folder)
    paths = save_photos(folder, photos)
    for name, judge in {"no judge": "none", "with the judge": folder / "judge"}.items():
        model = varicap.load(folder / "captioner", judge=str(judge), device=device)

        def work(model=model):
            return model.caption(paths, max_tokens=LONGEST)

        seconds = median_seconds({name: work}, repeats)[name]
        print(f"{name}: {1000 * seconds / photos:.1f} ms a photo")
        if profile:
            with cProfile.Profile() as profiler:
                work()
            pstats.Stats(profiler).sort_stats("cumulative").print_stats("varicap|transformers", 45)


if __name__ == "__main__":
    App(default_command=main)()
