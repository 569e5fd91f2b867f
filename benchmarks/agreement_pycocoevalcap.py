"""How far varicap's tokens and scores are from pycocoevalcap's, run as a black box. Needs Java.

python benchmarks/agreement_pycocoevalcap.py tokens
python benchmarks/agreement_pycocoevalcap.py scores CANDIDATES REFERENCES
"""

from pathlib import Path

import numpy as np
from coco import coco_2014_annotations
from cyclopts import App
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from varicap import compat
from varicap.captions import inputs
from varicap.text import ptb

app = App()


def annotations(captions):
    return {image: [{"caption": text} for text in texts] for image, texts in captions.items()}


@app.command
def tokens():
    """Tokenise all the COCO 2014 captions."""
    captions = [row["caption"] for row in coco_2014_annotations()]
    expected = PTBTokenizer().tokenize(annotations({0: captions}))[0]
    for name, found in {
        "varicap score": [" ".join(ptb.split(caption)) for caption in captions],
        "varicap.compat": compat.PTBTokenizer().tokenize(annotations({0: captions}))[0],
    }.items():
        differing = [pair for pair in zip(expected, found, strict=True) if pair[0] != pair[1]]
        print(f"{name}: {len(differing)} of {len(captions)} captions differ")
        for theirs, ours in differing[:20]:
            print(f"  {theirs!r} != {ours!r}")


@app.command
def scores(candidates: Path, references: Path):
    """Score each caption slot with both tools, on pycocoevalcap's tokens."""
    table = inputs.load(references, "references")
    sets = PTBTokenizer().tokenize(annotations(table.match(inputs.load(candidates, "candidates"))))
    gts = PTBTokenizer().tokenize(annotations({image: table.captions[image] for image in sets}))
    slots = range(min(map(len, sets.values())))
    for original in (Bleu, Meteor, Rouge, Cider):
        scorers = original(), getattr(compat, original.__name__)()
        options = {"verbose": 0} if original is Bleu else {}
        gaps = []
        for slot in slots:
            res = {image: [texts[slot]] for image, texts in sets.items()}
            theirs, ours = (scorer.compute_score(gts, res, **options) for scorer in scorers)
            gaps.append(
                [np.abs(np.subtract(*pair)).max() for pair in zip(theirs, ours, strict=True)]
            )
        corpus, image = np.max(gaps, axis=0)
        print(
            f"{original.__name__}: largest difference {image:.1e} per image and {corpus:.1e} per "
            f"corpus, over {len(sets) * len(slots)} captions"
        )


if __name__ == "__main__":
    app()
