"""What a model or an objective of your own is built from. docs/extending.md has examples."""

from varicap.models.captioner import Captioner, DecodeState, Loss
from varicap.models.latents import Latents
from varicap.objectives.objective import Objective
from varicap.objectives.policy_gradient import PolicyGradient, reinforce
from varicap.options import Options, option

__all__ = [
    "Captioner",
    "DecodeState",
    "Latents",
    "Loss",
    "Objective",
    "Options",
    "PolicyGradient",
    "option",
    "reinforce",
]
