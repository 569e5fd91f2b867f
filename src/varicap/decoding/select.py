"""The set decoder: minimum-Bayes-risk decoding of a diverse set (after Jinnai et al., 2024).

It is given a model, encoded images and the training split's document frequencies, and so cannot
see an image's references.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import ClassVar, Literal

import numpy as np
from torch import Tensor

from varicap.decoding.decoder import Decoder, Request
from varicap.decoding.prefix_tree import draw_pool
from varicap.errors import VaricapError, warn
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner, Encoded
from varicap.options import option
from varicap.selection.candidates import usable
from varicap.selection.defaults import COVERAGE_HELP, DIVERSITY, DIVERSITY_HELP
from varicap.selection.pool import Pool
from varicap.selection.weighing import weighed
from varicap.text.caption import Caption

# A model that reinforcement learning has made repetitive needs heat to give enough captions.
_REHEATINGS = (1.5, 2.5, 4.0, 8.0)


_SEPARATE_DRAW = {
    "pool": 256,
    "pool_temperature": 0.75,
    "stand_ins": 320,
    "stand_in_temperature": 1.0,
    "coverage": 0.0,
    "fluency": 0.0,
}
_ONE_POOL = _SEPARATE_DRAW | {
    "pool": 224,
    "pool_temperature": 1.0,
    "stand_ins": 0,
}
_TEMPERATURE_SPREAD = 0.1  # cool samples make good candidates, and warm ones good stand-ins


@dataclass(frozen=True, kw_only=True)
class Select(Decoder):
    """Options that are left out get the defaults of one pool, or of a separate draw."""

    diversity: float | Literal["human"] = option(
        DIVERSITY,
        DIVERSITY_HELP,
        at_least=0,
        at_most=1,
    )
    pool: int | None = option(
        None,
        "Samples per image. By default 96 for a pretrained model, 24 for a server, or else 224.",
        at_least=1,
        at_most=8192,
    )
    pool_temperature: float | None = option(None, "Their mean temperature.", at_least=1e-6)
    coverage: float | None = option(None, COVERAGE_HELP, at_least=0)
    fluency: float | None = option(None, "Weight of a caption's log-probability.", at_least=0)
    stand_ins: int | None = option(
        None,
        "Draw so many more samples to stand in for references. By default 0: the pool does.",
        at_least=0,
        at_most=8192,
    )
    stand_in_temperature: float | None = option(None, "Their temperature.", at_least=1e-6)
    independent: ClassVar = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in (_SEPARATE_DRAW if _separate(self.departures()) else _ONE_POOL).items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)

    @classmethod
    def defaults_for(cls, model: type[Captioner], given: Mapping[str, object]) -> dict[str, object]:
        if _separate(given):
            return dict(model.separate_draw_defaults)
        return dict(model.decoding_defaults)

    def settings(self) -> dict[str, object]:
        """What a calibration depends on. A term that has no weight is left out."""
        unused = ("diversity",) if self.stand_ins else ("diversity", "stand_in_temperature")
        return {name: each for name, each in asdict(self).items() if each and name not in unused}

    def identity(self) -> dict[str, object]:
        usual = _SEPARATE_DRAW if self.stand_ins else {}
        return {name: each for name, each in self.departures().items() if each != usual.get(name)}

    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[list[Caption]]:
        pools = self.pools(model, memory, request)
        return [
            pool.captions(request.n, self.diversity, request.people_self_cider) for pool in pools
        ]

    def pools(self, model: Captioner, memory: Encoded, request: Request) -> list[Pool]:
        assert self.pool and self.pool_temperature

        def sample(temperatures: Tensor) -> list[list[Caption]]:
            return draw_pool(model, memory, temperatures, request).decode(model.vocabulary)

        temperatures = model.tensor([self.pool_temperature] * self.pool)
        if self.stand_ins and self.stand_in_temperature:
            stand_ins = sample(model.tensor([self.stand_in_temperature] * self.stand_ins))
            drawn = sample(temperatures)
        else:
            temperatures *= 1 + _TEMPERATURE_SPREAD * model.tensor(np.linspace(-1, 1, self.pool))
            temperatures[0] = 0  # the greedy caption
            stand_ins = drawn = sample(temperatures)
        candidates = list(map(usable, drawn))
        for heat in _REHEATINGS:
            if min(map(len, candidates)) >= request.n:
                break
            for image, more in enumerate(sample(heat * temperatures)):
                if len(candidates[image]) < request.n:
                    candidates[image] = usable([*candidates[image], *more])
        if min(map(len, candidates)) < request.n:
            warn(
                f"The model wrote fewer than {request.n} different, complete captions for some "
                "images, so they get fewer. Train it for longer, or raise --pool."
            )
        # A barely trained model may never finish a caption, and an image must get one.
        candidates = [good or all_[:1] for good, all_ in zip(candidates, drawn, strict=True)]
        return [
            self.weigh(own, others, request.frequencies)
            for own, others in zip(candidates, stand_ins, strict=True)
        ]

    def weigh(
        self, candidates: list[Caption], stand_ins: list[Caption], frequencies: DocumentFrequencies
    ) -> Pool:
        terms = {"coverage": self.coverage or 0, "fluency": self.fluency or 0}
        return weighed(candidates, stand_ins, frequencies, among_them=not self.stand_ins, **terms)

    def count(self, model: Captioner, n: int | None) -> int:
        n = super().count(model, n)
        if n > (self.pool or 0):
            raise VaricapError(f"A pool of {self.pool} cannot give {n} captions. Raise --pool.")
        return n

    def rows(self, n: int) -> int:
        return max(self.pool or 0, self.stand_ins or 0)


def _separate(given: Mapping[str, object]) -> bool:
    return bool(given.get("stand_ins", "stand_in_temperature" in given))
