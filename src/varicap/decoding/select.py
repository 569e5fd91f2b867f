"""The set decoder: minimum-Bayes-risk decoding of a diverse set (after Jinnai et al., 2024).

It is given a model, encoded images and the training split's document frequencies, and so cannot
see an image's references.
"""

from dataclasses import dataclass
from typing import Literal

from varicap.data.batches import Captions
from varicap.decoding.decoder import CaptionSets, Decoder
from varicap.decoding.sampling import Sample, write
from varicap.decoding.selection import Pool
from varicap.errors import VaricapError, warn
from varicap.metrics.diversity import BAD_ENDINGS
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.models.layout import Memory
from varicap.options import option

_DANGLING = BAD_ENDINGS | {
    "and",
    "or",
    "but",
    "as",
    "while",
    "from",
    "into",
    "onto",
    "his",
    "its",
    "their",
}
# A model that reinforcement learning has made repetitive needs heat to give enough captions.
_REHEATINGS = (1.5, 2.5, 4.0, 8.0)


@dataclass(frozen=True, kw_only=True)
class Select(Decoder):
    diversity: float | Literal["human"] = option(
        0.4,
        "From 0, the most accurate distinct captions, to 1; or human, as varied as people's.",
        at_least=0,
        at_most=1,
    )
    pool: int = option(256, "Candidates drawn per image.", at_least=1, at_most=8192)
    pool_temperature: float = option(0.75, "Temperature of the candidates.", at_least=1e-6)
    stand_ins: int = option(320, "Samples that stand in for references.", at_least=1, at_most=8192)
    stand_in_temperature: float = option(1.0, "Temperature of the stand-ins.", at_least=1e-6)

    def __call__(
        self, model: Captioner, memory: Memory, n: int, frequencies: DocumentFrequencies
    ) -> CaptionSets:
        assert self.diversity != "human", "a calibration must first turn it into a number"
        return [
            pool.choose(n, self.diversity) for pool in self.pools(model, memory, n, frequencies)
        ]

    def pools(
        self, model: Captioner, memory: Memory, n: int, frequencies: DocumentFrequencies
    ) -> list[Pool]:
        stand_ins = _sample(model, memory, self.stand_ins, self.stand_in_temperature)
        pairs = zip(
            self._candidates(model, memory, n), stand_ins.decode(model.vocabulary), strict=True
        )
        return [Pool(candidates, others, frequencies) for candidates, others in pairs]

    def _candidates(self, model: Captioner, memory: Memory, n: int) -> list[list[tuple[str, ...]]]:
        # Dicts, as sets that keep their order.
        whole: list[dict[tuple[str, ...], None]] = [{} for _ in range(len(memory))]
        broken: list[dict[tuple[str, ...], None]] = [{} for _ in range(len(memory))]
        for heat in (1.0, *_REHEATINGS):
            samples = _sample(model, memory, self.pool, heat * self.pool_temperature)
            drawn = zip(samples.decode(model.vocabulary), samples.complete.tolist(), strict=True)
            for image, (captions, complete) in enumerate(drawn):
                if len(whole[image]) < n:
                    for words, ended in zip(captions, complete, strict=True):
                        usable = ended and words and words[-1] not in _DANGLING
                        (whole if usable else broken)[image][tuple(words)] = None
            if min(map(len, whole)) >= n:
                return [list(each) for each in whole]
        warn(
            f"The model wrote fewer than {n} different, complete captions for some images, so they "
            "get fewer. Train it for longer, or raise --pool."
        )
        # A barely trained model may never finish a caption, and an image must get one.
        return [list(good) or list(bad)[:1] for good, bad in zip(whole, broken, strict=True)]

    def count(self, model: Captioner, n: int | None) -> int:
        n = super().count(model, n)
        if n > self.pool:
            raise VaricapError(f"A pool of {self.pool} cannot give {n} captions. Raise --pool.")
        return n

    def rows(self, n: int) -> int:
        return max(self.pool, self.stand_ins)


def _sample(model: Captioner, memory: Memory, count: int, temperature: float) -> Captions:
    return write(model, memory, count, Sample(temperature=temperature).choose)
