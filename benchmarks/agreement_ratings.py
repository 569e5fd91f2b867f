"""Kendall's tau-c between scores and people's ratings of captions, on Flickr8k-Expert.

python benchmarks/agreement_ratings.py FLICKR8K_FOLDER     # needs scipy
"""

from pathlib import Path

import numpy as np
from cyclopts import App
from scipy.stats import kendalltau

import varicap
from varicap.captions.readers import read_captions
from varicap.core.devices import choose_device
from varicap.judges.embedder import ImageText
from varicap.scoring.photos import caption_scores


def main(folder: Path):
    people = {
        each.id: each.captions for each in read_captions(folder / "Flickr8k.token.txt").images
    }
    candidates, ratings = {}, {}
    for line in (folder / "ExpertAnnotations.txt").read_text().splitlines():
        photo, key, *marks = line.split()
        source, number = key.split("#")
        if source != photo:  # a photo's own caption is among its references
            candidates.setdefault(photo, []).append(people[source][int(number)])
            ratings.setdefault(photo, []).append(list(map(int, marks)))
    embedder, photos = ImageText(None, choose_device()), list(candidates)
    paths = [folder / "images" / photo for photo in photos]
    scores = {
        "image_text": caption_scores(embedder, paths, list(candidates.values())),
        "cider": varicap.Scorer({photo: people[photo] for photo in photos}).rewards(
            [photo for photo in photos for _ in candidates[photo]],
            [caption for photo in photos for caption in candidates[photo]],
            count_end=False,
        ),
    }
    marks = np.concatenate(list(ratings.values()))
    for name, each in scores.items():
        tau = kendalltau(each.repeat(marks.shape[1]), marks.ravel(), variant="c").statistic
        print(f"{name}: {100 * tau:.1f} over {len(each):,} pairs")


if __name__ == "__main__":
    App(default_command=main)()
