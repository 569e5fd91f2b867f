"""The time that `select` spends on choosing, and on sampling, with a pool of 128.

python benchmarks/selection.py RUN
"""

import time
from pathlib import Path

import torch
from cyclopts import App

from varicap.data.batches import Images
from varicap.decoding.sampling import Sample
from varicap.decoding.selection import Pool
from varicap.training.run import Run


@torch.no_grad()
def main(run: Path, images: int = 50, size: int = 128):
    opened = Run.open(run)
    data, (model, _) = opened.open_dataset(), opened.load_model("best", torch.device("cpu"))
    times = {diversity: [] for diversity in (0.25, 0.5, 0.75, 1.0)}
    for image in data.split("val")[: 1 + images]:
        memory = model.encode(Images.read(data, [image]))
        (drawn,) = Sample(temperature=0.9)(model, memory, 2 * size, opened.frequencies)
        for diversity, seconds in times.items():
            started = time.perf_counter()
            Pool(drawn[:size], drawn[size:], opened.frequencies).choose(5, diversity)
            seconds.append(time.perf_counter() - started)
    for diversity, (_, *seconds) in times.items():
        mean, most = 1000 * sum(seconds) / images, 1000 * max(seconds)
        print(f"diversity {diversity}: {mean:.1f} ms an image, {most:.1f} at most")


if __name__ == "__main__":
    App(default_command=main)()
