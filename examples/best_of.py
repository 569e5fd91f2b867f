"""An objective of one's own: only the best of each image's samples is reinforced."""

from varicap.extend import PolicyGradient, reinforce


class BestOf(PolicyGradient):
    def policy_loss(self, model, memory, samples, batch):
        rewards, _ = self.rewards(model, samples, batch)  # [images, samples]
        is_best = rewards == rewards.amax(1, keepdim=True)
        advantages = is_best * (rewards - rewards.mean(1, keepdim=True))
        return reinforce(model.score(memory, samples), advantages, samples, reward=rewards)
