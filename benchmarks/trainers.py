"""From img2dataset through varicap to open_clip and `datasets`, each as its users run it.

python benchmarks/trainers.py PHOTOS FOLDER --img2dataset PROGRAM --open-clip PYTHON

PHOTOS has JPEG files, which a server on loopback hands out. FOLDER gets the results. PYTHON
has open_clip_torch[training], which needs torchvision.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections import defaultdict
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets
from cyclopts import run

OFFLINE = {"NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1", "NO_PROXY": "127.0.0.1"}
KEYS = "caption;caption_1;caption_2;caption_3;caption_4;caption_5"
# Prints each batch's images, as sums, with their captions.
DRAW = """
import json, sys, torch, open_clip
from open_clip_train.data import get_wds_dataset
from open_clip_train.params import parse_args
args = parse_args(sys.argv[1:])
args.world_size, args.rank, texts = 1, 0, []
def tokenize(text, **_):
    texts.extend([text] if isinstance(text, str) else text)
    return torch.tensor([[len(texts) - 1]])
def image(photo):
    return torch.tensor([sum(photo.tobytes())])
traits = open_clip.get_model_traits(open_clip.create_model(args.model))
data = get_wds_dataset(args, image, is_train=True, tokenizer=tokenize, model_traits=traits)
for epoch in range(20):
    data.set_epoch(epoch)
    for batch in data.dataloader:
        pairs = zip(batch["image"].tolist(), batch["text"].tolist())
        print(json.dumps([(photo[0], texts[text[0]]) for photo, text in pairs]))
"""


def call(*command, **environment):
    arguments, environment = list(map(str, command)), os.environ | environment
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, env=environment).stdout


def download(photos, program, out):
    handler = partial(SimpleHTTPRequestHandler, directory=photos)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        names = sorted(path.name for path in photos.glob("*.jpg"))
        rows = [f"http://127.0.0.1:{server.server_port}/{name},Alt of {name}" for name in names]
        (urls := out.with_suffix(".csv")).write_text("\n".join(["url,text", *rows]))
        options = "--input_format csv --caption_col text --output_format webdataset"
        options += f" --number_sample_per_shard {-(-len(names) // 2)}"
        call(program, "--url_list", urls, "--output_folder", out, *options.split(), **OFFLINE)
        server.shutdown()
    return len(names)


def main(photos: Path, folder: Path, *, img2dataset: Path, open_clip: Path):
    shutil.copytree(photos, loose := folder / "photos", dirs_exist_ok=True)
    count = download(loose, img2dataset, folder / "shards")
    caption = (sys.executable, "-m", "varicap", "caption")
    call(*caption, folder / "shards", "--out", tars := folder / "captioned.tar")
    call(*caption, folder / "shards", "--out", parts := folder / "captions.parquet")
    if not (loose / "metadata.jsonl").exists():
        call(*caption, loose, "--out", loose / "metadata.jsonl")

    flags = ["--dataset-type", "webdataset", "--train-data", f"{tars}/{{00000..00001}}.tar"]
    flags += ["--train-num-samples", count, "--batch-size", count // 2, "--workers", 0]
    flags += ["--json-text-key", KEYS, "--json-text-key-probs", 5, 1, 1, 1, 1, 1]
    flags += ["--model", "ViT-S-32-alt"]
    drawn = defaultdict(set)
    for batch in call(open_clip, "-c", DRAW, *flags, **OFFLINE).splitlines():
        for photo, text in json.loads(batch):
            drawn[photo].add(text)
    print(f"open_clip's captions of each image, in 20 epochs: {[*map(len, drawn.values())]}")
    training = ["--epochs", 1, "--device", "cpu", "--precision", "fp32"]
    call(open_clip, "-m", "open_clip_train.main", *flags, *training, "--logs", folder, **OFFLINE)
    print(f"open_clip trained, and wrote {next(folder.glob('*/checkpoints/*.pt')).name}.")

    for name, place in {
        "webdataset": {"data_files": f"{tars}/*.tar"},
        "imagefolder": {"data_dir": str(loose)},
        str(parts): {},
    }.items():
        rows = datasets.load_dataset(name, split="train", cache_dir=folder / "cache", **place)
        print(f"datasets, {Path(name).name}: {sum(1 for _ in rows)} of {count} rows")


if __name__ == "__main__":
    run(main)
