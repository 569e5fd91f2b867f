"""The ways to decode, by the names that `--decoder` takes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from varicap.core.options import Options, lookup, refuse_unused
from varicap.models.decoding.beam import Beam, DiverseBeam
from varicap.models.decoding.decoder import Decoder
from varicap.models.decoding.pool_sampler import PoolSampler
from varicap.models.decoding.sampling import Greedy, Sample
from varicap.pipeline.presets import DEFAULT_COUNT, Selection

_PLAIN: dict[str, type[Decoder]] = {
    "sample": Sample,
    "greedy": Greedy,
    "beam": Beam,
    "diverse-beam": DiverseBeam,
}
DECODERS: dict[str, type[Options]] = {**_PLAIN, "select": Selection}
COUNT_HELP = f"Captions per image. By default {DEFAULT_COUNT}, or 1 for greedy."
DECODER_HELP = f"{', '.join(DECODERS)}."


class Decoding(NamedTuple):
    """How captions are written, and how a set is then chosen from them, if one is."""

    decoder: Decoder
    n: int  # captions per image
    selection: Selection | None = None

    @property
    def options(self) -> Options:
        return self.selection or self.decoder

    def with_diversity(self, diversity: float) -> Self:
        assert self.selection
        return self._replace(selection=replace(self.selection, diversity=diversity))


def make_decoding(
    name: str,
    n: int | None,
    options: Mapping[str, object],
    preset: str = "scratch",
    temperature: float = 1.0,
    *,
    judged: bool = False,
) -> Decoding:
    """Build a `Decoding`. The model's own `temperature` holds where the `options` name none."""
    given = {key: value for key, value in options.items() if value is not None}
    owners = {f"the decoder {other}": each for other, each in DECODERS.items()}
    refuse_unused(given, lookup("decoder", name, DECODERS).names(), owners)
    if temperature != 1:
        own = ["temperature", "pool_temperature"]
        own += ["stand_in_temperature"] if given.get("stand_ins") else []
        given = dict.fromkeys(own, temperature) | given
    if name in _PLAIN:
        decoder = _PLAIN[name].pick(given)
        return Decoding(decoder, decoder.count(n))
    if judged and not given.get("stand_ins"):
        given = Selection.under_a_judge(preset, Sample().count(n)) | given
    selection = Selection.of(preset, given)
    sampler = PoolSampler(
        size=selection.pool,
        temperature=selection.pool_temperature,
        stand_ins=selection.stand_ins,
        stand_in_temperature=selection.stand_in_temperature,
    )
    return Decoding(sampler, sampler.count(n), selection)
