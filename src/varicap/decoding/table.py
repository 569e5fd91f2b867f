"""The decoders, by the names that `--decoder` takes."""

from collections.abc import Mapping

from varicap.decoding.beam import Beam, DiverseBeam
from varicap.decoding.decoder import Decoder
from varicap.decoding.sampling import Greedy, Sample
from varicap.decoding.select import Select
from varicap.models.captioner import Captioner
from varicap.options import lookup, refuse_unused

DECODERS: dict[str, type[Decoder]] = {
    "sample": Sample,
    "greedy": Greedy,
    "beam": Beam,
    "diverse-beam": DiverseBeam,
    "select": Select,
}
COUNT_HELP = "Captions per image. By default 5, or 1 for greedy."
DECODER_HELP = f"{', '.join(DECODERS)}."


def make_decoder(
    name: str, options: Mapping[str, object], model: type[Captioner] = Captioner
) -> Decoder:
    decoder = lookup("decoder", name, DECODERS)
    given = {key: value for key, value in options.items() if value is not None}
    owners = {f"--decoder {other}": each for other, each in DECODERS.items()}
    refuse_unused(given, decoder.names(), owners)
    return decoder.pick({**decoder.defaults_for(model, given), **given})
