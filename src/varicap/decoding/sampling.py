"""Captions written word by word, each word drawn at random or taken greedily."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from varicap.data.batches import Captions
from varicap.decoding.decoder import CaptionSets, Decoder, worth_checking
from varicap.errors import VaricapError
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.models.layout import Memory, State
from varicap.options import option
from varicap.text.vocabulary import BOUNDARY


@torch.no_grad()
def write(model: Captioner, memory: Memory, n: int, choose: Callable[[Tensor], Tensor]) -> Captions:
    """Write `n` captions per image, with `choose` turning logits into the next tokens."""
    shape = (len(memory), n, model.max_length)
    state = State(memory, n, model.max_length)
    tokens = torch.full((len(memory) * n, 1 + model.max_length), BOUNDARY, device=model.device)
    writing = torch.zeros_like(tokens, dtype=torch.bool)
    writing[:, 0] = True
    noise = model.draw_noise(len(tokens), model.max_length)
    for position in range(model.max_length):
        rows = state.rows
        chosen = choose(model.step(state, tokens[rows, position], noise[rows, position]))
        chosen = chosen.where(writing[rows, position], BOUNDARY)
        tokens[rows, position + 1] = chosen
        writing[rows, position + 1] = chosen != BOUNDARY
        if worth_checking(position, model.device):
            state.drop(chosen == BOUNDARY)
            if not len(state.rows):
                break
    return Captions(
        tokens[:, 1:].view(shape), writing[:, :-1].view(shape), noise.unflatten(0, shape[:2])
    )


def draw(logits: Tensor) -> Tensor:
    """One token per row. Inverting the distribution takes one random number, not one per word."""
    cumulative = logits.softmax(-1).cumsum_(-1)
    total = cumulative[:, -1:]
    # In (0, total], so the first sum to reach it belongs to a token that can occur.
    target = (1 - torch.rand_like(total)) * total
    # The clamp matters only if the logits are NaN, which training then reports by its loss.
    return torch.searchsorted(cumulative, target)[:, 0].clamp_(max=logits.shape[1] - 1)


def likeliest(logits: Tensor) -> Tensor:
    return logits.argmax(-1)


@dataclass(frozen=True, kw_only=True)
class Sample(Decoder):
    temperature: float = option(1.0, "Lower is more accurate and less varied.", at_least=1e-6)
    top_k: int = option(0, "Draw among the k likeliest words; 0 for all.", at_least=0)
    top_p: float = option(
        1.0, "Draw among the likeliest words that hold this probability.", above=0, at_most=1
    )

    def __call__(
        self, model: Captioner, memory: Memory, n: int, frequencies: DocumentFrequencies
    ) -> CaptionSets:
        return write(model, memory, n, self.choose).decode(model.vocabulary)

    def choose(self, logits: Tensor) -> Tensor:
        logits = logits.div_(self.temperature)
        if not self.top_k and self.top_p == 1:
            return draw(logits)
        logits, tokens = logits.topk(min(self.top_k or logits.shape[1], logits.shape[1]))
        probabilities = logits.softmax(-1)
        logits.masked_fill_(probabilities.cumsum(-1) - probabilities >= self.top_p, -torch.inf)
        return tokens.gather(1, draw(logits)[:, None])[:, 0]


@dataclass(frozen=True, kw_only=True)
class Greedy(Decoder):
    """The likeliest word each time. Captions of one image differ only through their latents."""

    def __call__(
        self, model: Captioner, memory: Memory, n: int, frequencies: DocumentFrequencies
    ) -> CaptionSets:
        return write(model, memory, n, likeliest).decode(model.vocabulary)

    def count(self, model: Captioner, n: int | None) -> int:
        n = super().count(model, 1 if n is None else n)
        if n > 1 and not model.noise_width:
            raise VaricapError(
                f"Greedy decoding gives this model one caption, not {n}: it has no latents to "
                "redraw. Pass -n 1, or choose another decoder."
            )
        return n
