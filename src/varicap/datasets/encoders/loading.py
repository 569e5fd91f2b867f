"""From an encoder's description to the encoder."""

from dataclasses import replace

from varicap.datasets.encoders.encoder import PIXELS, Encoder, EncoderSpec
from varicap.datasets.encoders.pixels import PixelEncoder


def load_encoder(spec: EncoderSpec, device: str = "auto") -> Encoder:
    if spec.name == PIXELS and not spec.detects:
        return PixelEncoder(spec)
    # transformers is slow to import.
    from varicap.datasets.encoders.detector import Detector
    from varicap.datasets.encoders.vision_model import HubEncoder

    return Detector(spec, device) if spec.detects else HubEncoder(spec, device)


def pinned(spec: EncoderSpec) -> EncoderSpec:
    """Return `spec` with the commit that its hub model is at now."""
    if spec.name == PIXELS and not spec.detects:
        return spec
    from varicap.core.hub import Repository

    role = "detector" if spec.detects else "encoder"
    return replace(spec, revision=Repository(role, spec.name).revision)
