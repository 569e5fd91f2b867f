"""One greedy caption for each of several openings."""

from dataclasses import dataclass

from varicap.models.captioner import Captioner, Encoded
from varicap.models.decoding.decoder import Decoder, Request
from varicap.models.decoding.prefix import Prefixed
from varicap.models.decoding.sampling import generate, likeliest
from varicap.text.caption import Samples


@dataclass(frozen=True, kw_only=True)
class Openings(Decoder):
    openings: tuple[str, ...]

    def is_independent(self, model: Captioner) -> bool:
        return True

    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[Samples]:
        led = Prefixed(model, self.openings)
        tokens = generate(led, memory, len(self.openings), likeliest, scored=True)
        return list(map(Samples, tokens.decode(model.vocabulary)))
