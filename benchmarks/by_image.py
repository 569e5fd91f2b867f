"""Files with a line for each image, and intervals over resampled images."""

import json

import numpy as np


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def with_interval(measure, images):
    """`measure` of all rows, and its 95% interval over resampled images."""
    groups = [np.flatnonzero(images == each) for each in np.unique(images)]
    draws = np.random.default_rng(0).integers(len(groups), size=(1000, len(groups)))
    values = [measure(np.concatenate([groups[i] for i in draw])) for draw in draws]
    low, high = np.percentile(values, [2.5, 97.5])
    return f"{measure(np.arange(len(images))):.1f} ({low:.1f} to {high:.1f})"
