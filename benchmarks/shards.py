"""Jobs over shards, with a tiny model on tiny pictures, so that the job's own costs show.

python benchmarks/shards.py same FOLDER     one process, three shares and Ray
python benchmarks/shards.py kills FOLDER [--spare-driver]   a worker, a node and the driver die
python benchmarks/shards.py scale FOLDER [--size 10000]   time and memory of 2 and of 20 shards
python benchmarks/shards.py workers FOLDER  one Ray worker against two
python benchmarks/shards.py photos FOLDER PHOTOS [--count 50]   the default models through Ray

FOLDER keeps the model and the shards from one call to the next.
"""

import io
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psutil
import webdataset
from cyclopts import App
from measure import run
from PIL import Image
from pyarrow import parquet

import varicap
from varicap.datasets.scenes import GRID, draw_scenes
from varicap.jobs.ray_guard import guarded
from varicap.photos.decoding import photos_under

app = App()


def tiny_model(folder, words=15):
    if not (model := folder / f"model-of-{words}-words").exists():
        captions = draw_scenes(folder / "scenes", {"train": 96, "val": 12, "test": 12})
        data, images = folder / f"dataset-of-{words}-words", json.loads(captions.read_text())
        for sentence in (each for image in images["images"] for each in image["sentences"]):
            sentence["raw"] = " ".join(sentence["raw"].split()[-words:])
        captions.write_text(json.dumps(images))
        varicap.prepare(captions, images=captions.parent, encoder="pixels", grid=GRID, out=data)
        sizes = {"width": 32, "feedforward": 32, "layers": 1, "batch_size": 8}
        varicap.train(data, out=model, **sizes, learning_rate=0.01, max_steps=240)
    return ["--model", model, "--judge", "none", "-n", 2, "--pool", 8]


def tiny_shards(folder, shards, size):
    paths = [folder / f"shards-of-{size}/{number:05}.tar" for number in range(shards)]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    for path in (each for each in paths if not each.exists()):
        with webdataset.TarWriter(str(path)) as writer:
            for key in (f"{path.stem}{number:04}" for number in range(size)):
                noise, jpeg = random.Random(key).randbytes(27), io.BytesIO()
                Image.frombytes("RGB", (3, 3), noise).resize((48, 48)).save(jpeg, "JPEG")
                writer.write({"__key__": key, "jpg": jpeg.getvalue(), "txt": "a picture"})
    return paths


def new_job(out, *arguments):
    shutil.rmtree(out, ignore_errors=True)
    return list(map(str, [sys.executable, "-m", "varicap", "caption", *arguments, "--out", out]))


def rate_of(command):
    """Photos a second from the first one on, as the job's last line gives it."""
    said = subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True).stderr
    print(said, end="")
    return float(re.findall(r"([\d,.]+) a second", said)[-1].replace(",", ""))


@contextmanager
def one_core_head():
    with guarded():  # its nodes and jobs inherit the loopback setting and the token
        from ray.cluster_utils import Cluster

        cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        try:
            yield cluster
        finally:
            cluster.shutdown()


def captions(out):
    return {row["image"]: row["captions"] for row in parquet.read_table(out).to_pylist()}


@app.command
def same(folder: Path):
    job = [*tiny_shards(folder, 6, 500), *tiny_model(folder)]
    outs = {name: folder / f"{name}.parquet" for name in ("one", "shares", "ray")}
    rate_of(new_job(outs["one"], *job))
    sharing = new_job(outs["shares"], *job)
    one_core = os.environ | {"OMP_NUM_THREADS": "1"}
    shares = [subprocess.Popen([*sharing, "--shard", f"{n}/3"], env=one_core) for n in range(3)]
    print("The shares' statuses:", [each.wait() for each in shares])
    rate_of(new_job(outs["ray"], *job, "--ray", "local", "--workers", 2))
    one = captions(outs["one"])
    print(f"{len(one):,} ids, with {len(set(map(tuple, one.values()))):,} different sets")
    for name in ("shares", "ray"):
        other = captions(outs[name])
        print(f"{name}: {sum(one.get(key) != other.get(key) for key in one | other)} differ")


@app.command
def kills(folder: Path, shards: int = 24, size: int = 500, spare_driver: bool = False):
    out = folder / "kills.parquet"
    with one_core_head() as cluster:
        node = cluster.add_node(num_cpus=1)
        job = [*tiny_shards(folder, shards, size), *tiny_model(folder), "--workers", 2]
        command = new_job(out, *job, "--ray", cluster.address)
        driver = subprocess.Popen(command)

        def after_more_parts(count, what):
            wanted, deadline = len(list(out.glob("*.parquet"))) + count, time.monotonic() + 300
            while len(list(out.glob("*.parquet"))) < wanted:
                if driver.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"The job ended or stalled before killing {what}.")
                time.sleep(0.2)
            time.sleep(1)  # into the next shard
            print(f"Killing {what}, at {wanted} parts.", flush=True)

        def workers():
            own = psutil.Process().children(recursive=True)
            return [each for each in own if "ray::_Worker" in " ".join(each.cmdline())]

        after_more_parts(3, "a worker")
        workers()[0].kill()
        after_more_parts(6, "the second node")
        cluster.remove_node(node, allow_graceful=False)
        if spare_driver:
            print("The driver's status:", driver.wait(600))
        else:
            after_more_parts(6, "the driver")
            driver.kill()
            rate_of(command)
    counts = Counter(parquet.read_table(out)["image"].to_pylist())
    print(f"{len(counts):,} of {shards * size:,} ids. The most rows of one: {max(counts.values())}")


@app.command
def scale(folder: Path, size: int = 10_000):
    model, paths = tiny_model(folder, words=2), tiny_shards(folder, 20, size)
    for shards in (2, 20):
        print(shards * size, run(new_job(folder / "scale.parquet", *paths[:shards], *model)))


@app.command
def workers(folder: Path, repeats: int = 3):
    job, rates = [*tiny_shards(folder, 12, 500), *tiny_model(folder)], {1: [], 2: []}
    for count in [1, 2] * repeats:
        with one_core_head() as cluster:
            if count == 2:
                cluster.add_node(num_cpus=1)
            rate = rate_of(new_job(folder / "workers.parquet", *job, "--ray", cluster.address))
        rates[count].append(rate)
    print(rates, f"ratio {statistics.median(rates[2]) / statistics.median(rates[1]):.2f}")


@app.command
def photos(folder: Path, photos: Path, count: int = 50):
    shard, outs = folder / "photos.tar", [folder / f"{n}.parquet" for n in ("ray", "one")]
    with webdataset.TarWriter(str(shard)) as writer:
        for path in [photos / name for name in photos_under(photos)[:count]]:
            writer.write({"__key__": path.stem, "jpg": path.read_bytes()})
    rate_of(new_job(outs[0], shard, "--ray", "local"))
    rate_of(new_job(outs[1], shard))
    on_ray, alone = map(captions, outs)
    print(f"{sum(on_ray[key] != alone[key] for key in alone)} of {len(alone)} sets differ")
    print(f"{sum(each.stat().st_size for each in outs[0].iterdir()) / count:.0f} bytes a photo")


if __name__ == "__main__":
    app()
