"""Every command's time through the shell, Python and HTTP, beside another version of varicap.

python benchmarks/commands.py CAPTIONS PHOTOS POOLS [--other SRC] [--only REGEX] [--repeats 3]

CAPTIONS has people's captions of at least 48 of the photos in the folder PHOTOS. POOLS has several
captions for each of many images. SRC is the `src` folder of the other version, which takes turns
with this one. The shell's times include starting up. The others are of a second call, or of a
second request. Run it once beforehand, since a first use fills caches.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import httpx
from cyclopts import App
from huggingface_hub.constants import HF_HOME
from measure import run

from varicap.captions import inputs

VARICAP = [sys.executable, "-m", "varicap"]
FEW, MANY, STEPS = 4, 48, 10
DESCRIBE = {"prompt": "Describe the scene in detail.", "max_tokens": 120}
ASK = {"prompt": "What is this? Answer in one sentence.", "max_tokens": 32}
SECOND_CALL = """
import json, sys, time, varicap
name, first, second, options = json.loads(sys.argv[1])
if name == "caption":
    loading = {"prompt": options.pop("prompt")} if "prompt" in options else {}
    work = varicap.load(**loading).caption
else:
    work = getattr(varicap, name)
work(first, **options)
started = time.perf_counter()
work(second, **options)
print(time.perf_counter() - started)
"""


def lay_out(captions, photos, pools):
    """Write small and large inputs to the current folder."""
    known = inputs.load(captions, "references")
    sets = [(known.file_names.get(image, image), own) for image, own in known.captions.items()]
    sets = [(name, own) for name, own in sets if (photos / name).exists()][-MANY - 1 :]
    for folder, part in {"first": sets[:1], "one": sets[1:2], "few": sets[1 : FEW + 1]}.items():
        copy(part, photos, folder)
    copy(sets[1:], photos, "many")
    drawn = inputs.load(pools, "candidates").captions
    Path("pools.json").write_text(json.dumps(drawn))
    Path("pool.json").write_text(json.dumps(dict(islice(drawn.items(), 1))))


def copy(sets, photos, folder):
    Path(folder).mkdir()
    for name, _ in sets:
        shutil.copy(photos / name, folder)
    Path(f"{folder}.json").write_text(json.dumps({Path(name).name: own for name, own in sets}))


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def shell(*arguments, env):
    with tempfile.TemporaryDirectory() as folder:
        return run([*VARICAP, *(each.format(out=folder) for each in arguments)], env).seconds


def python(name, first, second, env, **options):
    call = json.dumps([name, first, second, options])
    return float(subprocess.check_output([sys.executable, "-c", SECOND_CALL, call], env=env))


def http(*arguments, env):
    command = [*VARICAP, "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            with httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
                while client.get("/api/health").is_error and server.poll() is None:
                    time.sleep(0.1)
                for photo in (*Path("first").iterdir(), *Path("one").iterdir()):
                    reply = client.post("/api/captions", files={"photo": photo.read_bytes()})
                return reply.raise_for_status().elapsed.total_seconds()
        finally:
            server.kill()


def lora_step(env):
    """The difference between a long run and a short one, for each further step."""
    with tempfile.TemporaryDirectory() as folder:
        dataset = f"{folder}/dataset"
        prepare = ["prepare", "many.json", "--images", "many", "--encoder", "pixels"]
        shell(*prepare, "--out", dataset, env=env)
        train = ["train", dataset, "--model", "Salesforce/blip-image-captioning-large"]
        train += ["--out", "{out}/run", "--validation-images=1", "--calibration-images=0"]
        train += ["--batch-size=4", f"--validate-every={2 * STEPS}"]
        # The first run also stores the photos' features.
        _, short, long = (shell(*train, f"--max-steps={n}", env=env) for n in (1, 1, 1 + STEPS))
    return (long - short) / STEPS


def checking(folder):
    return partial(shell, "check", f"{folder}.json", "--images", folder)


def works():
    caption, out = partial(shell, "caption"), ["--out", "{out}/sets.json"]
    return {
        "start, shell": partial(shell, "--help"),
        "caption 1, shell": partial(caption, "one"),
        "caption 1, Python": partial(python, "caption", "first", "one"),
        "caption 1, HTTP": http,
        f"caption {MANY}, shell": partial(caption, "many", *out),
        f"caption {MANY}, Python": partial(python, "caption", "first", "many"),
        "check 1, shell": checking("one"),
        f"check {MANY}, shell": checking("many"),
        f"check {MANY}, Python": partial(python, "check", "many.json", "many.json", images="many"),
        "select 1, shell": partial(shell, "select", "pool.json"),
        "select all, shell": partial(shell, "select", "pools.json", *out),
        "select all, Python": partial(python, "select", "pool.json", "pools.json"),
        "select all by meaning, shell": partial(shell, "select", "pools.json", "--compare=meaning"),
        f"chat model {FEW}, shell": partial(caption, "few", *flags(ASK)),
        "chat model 1, HTTP": partial(http, f"--prompt={ASK['prompt']}"),
        "description 1, shell": partial(caption, "one", *flags(DESCRIBE)),
        f"description {FEW}, Python": partial(python, "caption", "first", "few", **DESCRIBE),
        f"context {FEW}, shell": partial(caption, "few", "--context", "few.json"),
        f"tar {FEW}, shell": partial(caption, "few", "--out", "{out}/sets.tar"),
        "score all, shell": partial(shell, "score", "pools.json", "--references", "pools.json"),
        "LoRA step, shell": lora_step,
    }


def attempt(work, env):
    try:
        return work(env=env)
    except subprocess.CalledProcessError:  # as where the other version lacks the feature
        return float("nan")


def main(
    captions: Path,
    photos: Path,
    pools: Path,
    *,
    other: Path | None = None,
    only: str = "",
    repeats: int = 3,
):
    paths, versions = [each.resolve() for each in (captions, photos, pools)], [os.environ]
    if other:  # with a cache of its own, or each would replace the other's rounded weights
        own = {
            "PYTHONPATH": str(other.resolve()),
            "XDG_CACHE_HOME": str(other.resolve() / ".cache"),
        }
        versions.append(os.environ | own | {"HF_HOME": HF_HOME})
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        lay_out(*paths)
        for name, work in works().items():
            if re.search(only, name):
                turns = [[attempt(work, env) for env in versions] for _ in range(repeats)]
                ours, *theirs = map(statistics.median, zip(*turns, strict=True))
                beside = "".join(
                    f", other {each:.2f} s, ratio {ours / each:.2f}" for each in theirs
                )
                print(f"{name}: {ours:.2f} s{beside}", flush=True)


if __name__ == "__main__":
    App(default_command=main)()
