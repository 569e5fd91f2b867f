"""A preference loss (Rafailov et al., 2023) on the true and false captions of one photo's pool."""

import torch
from torch.nn.functional import logsigmoid

from varicap.extend import Loss, PolicyGradient

BETA = 0.3
LEAST_GAP = 1.0  # in reward, between the two captions of a pair


class Preference(PolicyGradient):
    def __init__(self, options, model, frequencies):
        super().__init__(options, model, frequencies)
        self.start = model.frozen_copy()

    def policy_loss(self, model, memory, samples, batch):
        rewards, _ = self.rewards(model, samples, batch)
        with torch.no_grad():
            before = self.start.score(self.start.encode(batch.images), samples)
        gains = model.score(memory, samples) - before
        pairs = rewards[:, :, None] - rewards[:, None] > LEAST_GAP
        losses = -logsigmoid(BETA * (gains[:, :, None] - gains[:, None]))
        return Loss((losses * pairs).sum() / pairs.sum().clamp(min=1), {"reward": rewards})
