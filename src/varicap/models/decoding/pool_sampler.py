"""Drawing the pool that `select` chooses from.

It is given a model and encoded images, and so cannot see an image's references.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from varicap.core.errors import VaricapError, warn
from varicap.models.captioner import Captioner, Encoded
from varicap.models.decoding.decoder import Decoder, Request
from varicap.models.decoding.prefix_tree import draw_pool
from varicap.pipeline.presets import SERVER_TOP_K
from varicap.pipeline.selection.candidates import usable
from varicap.text.caption import Caption, Samples

# A model that reinforcement learning has made repetitive needs heat to give enough captions.
RETRY_TEMPERATURE_FACTORS = (1.5, 2.5, 4.0, 8.0)
_TEMPERATURE_SPREAD = 0.1  # cool samples make good candidates, and warm ones good pseudo-references


@dataclass(frozen=True, kw_only=True)
class PoolSampler(Decoder):
    size: int
    temperature: float
    stand_ins: int
    stand_in_temperature: float

    def is_independent(self, model: Captioner) -> bool:
        return True

    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[Samples]:
        def sample(temperatures: Tensor) -> list[list[Caption]]:
            return draw_pool(model, memory, temperatures, request).decode(model.vocabulary)

        size, stand_ins = self.size, self.stand_ins
        temperatures = model.tensor([self.temperature] * size)
        if stand_ins:
            pseudo_references = sample(model.tensor([self.stand_in_temperature] * stand_ins))
            drawn = sample(temperatures)
        else:
            temperatures *= 1 + _TEMPERATURE_SPREAD * model.tensor(np.linspace(-1, 1, size))
            temperatures[0] = 0  # the greedy caption
            pseudo_references = drawn = sample(temperatures)
        candidates = list(map(usable, drawn))
        for factor in RETRY_TEMPERATURE_FACTORS:
            if min(map(len, candidates)) >= request.n:
                break
            for image, more in enumerate(sample(factor * temperatures)):
                if len(candidates[image]) < request.n:
                    candidates[image] = usable([*candidates[image], *more])
        if min(map(len, candidates)) < request.n:
            warn(
                f"The model wrote fewer than {request.n} different, complete captions for some "
                "images, so they get fewer.",
                "train it for longer",
                "raise {pool}",
            )
        # A barely trained model may never finish a caption, and an image must get one.
        return [
            Samples(whole or every[:1], votes, exclude_own_vote=not stand_ins)
            for whole, every, votes in zip(candidates, drawn, pseudo_references, strict=True)
        ]

    def samples(self, drawn: list[Caption]) -> Samples:
        return Samples(usable(drawn), drawn)

    def sampling(self) -> dict[str, float]:
        return {"temperature": self.temperature, "top_k": SERVER_TOP_K}

    def count(self, n: int | None) -> int:
        n = super().count(n)
        if n > self.size:
            raise VaricapError(f"A pool of {self.size} cannot give {n} captions.", "raise {pool}")
        return n

    def rows(self, n: int) -> int:
        return max(self.size, self.stand_ins)
