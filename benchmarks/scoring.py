"""`varicap score` against pycocoevalcap, which needs Java, and the reward against sacreeos.

python benchmarks/scoring.py files CANDIDATES REFERENCES [--cold]
python benchmarks/scoring.py reward REFERENCES
"""

import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from cyclopts import App
from measure import median_seconds, run

app = App()


@app.command
def files(candidates: Path, references: Path, *, cold: bool = False, repeats: int = 3):
    """Whole processes on two COCO JSON files. varicap gives all its default scores."""
    ours = [sys.executable, "-m", "varicap", "score", candidates, "--references", references]
    if cold:
        with tempfile.TemporaryDirectory() as empty:
            caches = {"NUMBA_CACHE_DIR": empty, "XDG_CACHE_HOME": empty}
            print("varicap, first call:", run(ours, os.environ | caches))
    usages = [run(ours) for _ in range(1 + repeats)][1:]
    seconds = statistics.median(usage.seconds for usage in usages)
    print(f"varicap: {seconds:.2f} s, {max(usage.megabytes for usage in usages):.0f} MB")
    theirs = run([sys.executable, __file__, "pycocoevalcap", candidates, references]).seconds
    print(f"pycocoevalcap: {theirs:.1f} s, {theirs / seconds:.1f} times as long")


@app.command(show=False)
def pycocoevalcap(candidates: Path, references: Path):
    """Once per caption slot. It tokenises the references and starts METEOR only once."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    def tokenize(rows):
        grouped = defaultdict(list)
        for row in rows:
            texts = row.get("captions") or [row["caption"]]
            grouped[row["image_id"]] += [{"caption": text} for text in texts]
        return PTBTokenizer().tokenize(grouped)

    sets = tokenize(json.loads(candidates.read_bytes()))
    annotations = json.loads(references.read_bytes())["annotations"]
    gts = tokenize(row for row in annotations if row["image_id"] in sets)
    scorers = Bleu(4), Meteor(), Rouge(), Cider()
    for slot in range(min(map(len, sets.values()))):
        for scorer in scorers:
            scorer.compute_score(gts, {image: [sets[image][slot]] for image in gts})


@app.command
def reward(references: Path, *, repeats: int = 200):
    """CIDEr-D of five captions for each of ten images. Needs sacreeos, nltk and scipy."""
    from sacreeos.metric.cider_d import CiderD
    from steps import Workload

    from varicap.scoring.metrics.cider import score_groups

    workload = Workload(references)
    truths = workload.references[:10]
    samples = [[*image[:2], *other[2:]] for image, other in zip(truths, truths[::-1], strict=True)]
    texts = [[" ".join(words) for words in image] for image in workload.references]
    tests = [" ".join(words) for image in samples for words in image]
    repeated = [image for image in texts[:10] for _ in range(5)]
    peer = CiderD(corpus_refss=texts)
    works = {
        "varicap": lambda: score_groups(samples, truths, workload.frequencies)[0],
        "sacreeos": lambda: peer.compute(tests, repeated)[1],
    }
    print("largest difference:", abs(works["varicap"]() - works["sacreeos"]()).max())
    for name, work in works.items():
        print(f"{name}: {1000 * median_seconds({name: work}, repeats)[name]:.3f} ms")


if __name__ == "__main__":
    app()
