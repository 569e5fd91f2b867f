"""Scoring files or dicts of captions in one call."""

import os
from collections.abc import Iterable
from typing import Any

from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.metrics.inputs import Captions
from varicap.metrics.scorer import Scorer
from varicap.metrics.settings import Corpus, SpiceTuples, TrainingCaptions
from varicap.metrics.spice.parsers import Parser
from varicap.text.readers import read_captions


def score(
    candidates: Captions | None = None,
    references: Captions | None = None,
    *,
    metrics: str | Iterable[str] | None = None,
    human: bool = False,
    baseline: Captions | None = None,
    tradeoff: bool = False,
    per_image: bool = False,
    bootstrap: int = 0,
    seed: int = 0,
    tokenizer: str = "ptb",
    split: str | None = None,
    corpus: Corpus | None = None,
    self_cider_kernel: str = "cosine",
    training_captions: TrainingCaptions | None = None,
    meteor_data: StrPath | None = None,
    spice_parser: Parser | None = None,
    spice_tuples: SpiceTuples | None = None,
    image_column: str | None = None,
    caption_column: str | None = None,
) -> dict[str, Any]:
    """Score candidates, or with `human` the references against one another.

    Captions are a file, or a dict from image id to a caption or a list of them. The result is
    ready for JSON: `scores` on the papers' scale, `images`, `captions_per_image` and `signature`.

    `image_column` and `caption_column` name the columns of the candidates', baseline's and
    references' files. `Scorer` and `Scorer.score` describe the other options.
    """
    if human and (candidates is not None or baseline is not None or tradeoff):
        raise VaricapError(
            "--human scores the references alone, so it takes no candidates, --baseline or "
            "--tradeoff. Name the references with --references."
        )
    if not human and candidates is None:
        raise VaricapError("Name a file of captions to score, or pass --human with --references.")

    def read(captions: Captions | None) -> Captions | None:
        if isinstance(captions, str | os.PathLike):
            return read_captions(captions, image_column=image_column, caption_column=caption_column)
        return captions

    candidates = read(candidates)
    scorer = Scorer(
        read(references),
        metrics=metrics,
        tokenizer=tokenizer,
        split=split,
        corpus=corpus,
        self_cider_kernel=self_cider_kernel,
        training_captions=training_captions,
        meteor_data=meteor_data,
        spice_parser=spice_parser,
        spice_tuples=spice_tuples,
    )
    if candidates is None:
        return scorer.human(per_image=per_image, bootstrap=bootstrap, seed=seed)
    return scorer.score(
        candidates,
        baseline=read(baseline),
        tradeoff=tradeoff,
        per_image=per_image,
        bootstrap=bootstrap,
        seed=seed,
    )
