"""What a model or an objective of your own is built from. The manual has examples."""

from varicap.core.options import Options, option
from varicap.models.captioner import Captioner, DecodeState, Loss
from varicap.models.latents import Latents
from varicap.training.objectives.objective import Objective
from varicap.training.objectives.policy_gradient import PolicyGradient, reinforce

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
