"""An approximation of Bayesian self-critical training (Bujimalla et al., 2020).

Known, from the abstract: captions come from a model with Monte Carlo dropout, and their mean reward
is the baseline. Inferred: all the rest. Only the image side has dropout here, because a caption
must be scored under the mask that sampled it, and a decoder's masks can't be replayed.
"""

from varicap.datasets.batches import Batch, TokenBatch
from varicap.models.captioner import Captioner, Encoded, Loss
from varicap.training.objectives.policy_gradient import PolicyGradient, reinforce


class BayesianSelfCritical(PolicyGradient):
    def forward(self, model: Captioner, batch: Batch) -> Loss:
        copies = batch.repeated(self.options.samples)
        memory = model.train().encode(copies.images)
        return self.learn(model.eval(), memory, copies, 1)

    def policy_loss(
        self, model: Captioner, memory: Encoded, samples: TokenBatch, batch: Batch
    ) -> Loss:
        places = model.latents.most_captions if model.writes_sets else 1
        log_probs, rewards, _ = self.scored(model, memory, samples, batch)
        rewards = rewards.view(-1, self.options.samples, places)
        advantages = (rewards - rewards.mean(1, keepdim=True)).view(-1, 1)
        return reinforce(log_probs, advantages, samples, reward=rewards)
