"""Shards as the real libraries write them, and reading what a job made of them."""

import io
import json
import random
from pathlib import Path

import pyarrow as pa
import webdataset
from PIL import Image
from pyarrow import parquet


def picture(seed):
    chance, jpeg = random.Random(seed), io.BytesIO()
    Image.frombytes("RGB", (3, 3), chance.randbytes(27)).resize((48, 48)).save(jpeg, "JPEG")
    return jpeg.getvalue()


def write_tar(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    with webdataset.TarWriter(str(path)) as writer:
        for sample in samples:
            writer.write(sample)
    return path


def download(folder, shards, size, first=0):
    """A folder as img2dataset leaves it. Returns the keys."""
    keys = []
    for shard in range(first, first + shards):
        records = [
            {"key": f"{shard:05}{n:04}", "caption": f"a red box {n}", "status": "success"}
            for n in range(size)
        ]
        samples = (
            {"__key__": r["key"], "jpg": picture(r["key"]), "txt": r["caption"], "json": r}
            for r in records
        )
        write_tar(folder / f"{shard:05}.tar", samples)
        parquet.write_table(pa.Table.from_pylist(records), folder / f"{shard:05}.parquet")
        (folder / f"{shard:05}_stats.json").write_text(json.dumps({"count": size}))
        keys += [each["key"] for each in records]
    return keys


def rows(out):
    return parquet.read_table(out).to_pylist()


def captions(out):
    found = rows(out)
    by_id = {row["image"]: row["captions"] for row in found}
    assert len(by_id) == len(found)
    return by_id


def photos(count, folder=Path("photos"), first=0):
    folder.mkdir(exist_ok=True)
    for number in range(first, first + count):
        (folder / f"{number}.jpg").write_bytes(picture(number))


def parts():
    return {path.name: path.stat().st_ino for path in Path("out.parquet").glob("*.parquet")}
