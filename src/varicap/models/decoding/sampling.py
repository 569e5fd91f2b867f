"""Captions written word by word, each word drawn at random or taken greedily."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from varicap.core.devices import is_kept_busy
from varicap.core.errors import VaricapError
from varicap.core.options import option
from varicap.datasets.batches import TokenBatch
from varicap.models.captioner import Captioner, Encoded, replayable, unfinished_rows
from varicap.models.decoding.decoder import Decoder, Request, worth_checking
from varicap.text.caption import BOUNDARY, Samples

Choose = Callable[[Tensor, torch.Generator | None], Tensor]  # from logits to the next tokens


@torch.no_grad()
@replayable
def generate(
    model: Captioner,
    memory: Encoded,
    n: int,
    choose: Choose,
    generator: torch.Generator | None = None,
    *,
    scored: bool = False,
    noise: Tensor | None = None,
) -> TokenBatch:
    """Write `n` captions per image, and if `scored` keep their log-probabilities."""
    shape = (len(memory), n, model.max_length)
    state, rows = model.start(memory, n), torch.arange(len(memory) * n, device=model.device)
    tokens = torch.full((len(rows), 1 + model.max_length), BOUNDARY, device=model.device)
    writing = torch.zeros_like(tokens, dtype=torch.bool)
    writing[:, 0] = True
    if noise is None:
        noise = model.draw_noise(len(rows), model.max_length, generator=generator)
    log_probs = noise.new_zeros(len(rows))
    for position in range(model.max_length):
        logits = model.step(state, tokens[rows, position], noise[rows, position])
        active = writing[rows, position]
        chosen = choose(logits, generator).where(active, BOUNDARY)
        if scored:
            gains = logits.log_softmax(-1).gather(1, chosen[:, None])[:, 0]
            log_probs.index_add_(0, rows, gains.where(active, 0))
        tokens[rows, position + 1] = chosen
        writing[rows, position + 1] = chosen != BOUNDARY
        if worth_checking(position, model.device) and (finished := chosen == BOUNDARY).any():
            if finished.all():
                break
            state.select(kept := unfinished_rows(finished))
            rows = rows[kept]
    return TokenBatch(
        tokens[:, 1:].view(shape),
        writing[:, :-1].view(shape),
        noise.unflatten(0, shape[:2]),
        log_probs.view(shape[:2]) if scored else None,
    )


def generate_in_turn(model: Captioner, memory: Encoded, noise: Tensor) -> TokenBatch:
    """A greedy caption for each of `noise` [images, n, ...], which reads those before it."""
    turns = []
    earlier = noise.new_zeros(len(memory), 0, model.max_length, dtype=torch.long)
    for own in noise.unbind(1):
        after = model.latents.after(own, earlier)
        turns.append(generate(model, memory, 1, likeliest, scored=True, noise=after))
        earlier = torch.cat([earlier, turns[-1].tokens], dim=1)
    parts = zip(*(vars(each).values() for each in turns), strict=True)
    return TokenBatch(*(torch.cat(each, dim=1) for each in parts))


def draw(logits: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Draw a token per row. Inverting the distribution takes one random number, not one a word."""
    cumulative = logits.softmax(-1).cumsum_(-1)
    total = cumulative[:, -1:]
    # In (0, total], so the first sum to reach it belongs to a token that can occur.
    target = (1 - torch.empty_like(total).uniform_(generator=generator)) * total
    # The clamp matters only if the logits are NaN, which training then reports by its loss.
    return torch.searchsorted(cumulative, target)[:, 0].clamp_(max=logits.shape[1] - 1)


def likeliest(logits: Tensor, generator: torch.Generator | None = None) -> Tensor:
    return logits.argmax(-1)


@dataclass(frozen=True, kw_only=True)
class Sample(Decoder):
    temperature: float = option(
        1.0,
        "Lower is more accurate and less varied. By default 1, or what the run trained at.",
        at_least=1e-6,
    )
    top_k: int = option(0, "Draw among the k likeliest words; 0 for all.", at_least=0)
    top_p: float = option(
        1.0, "Draw among the likeliest words that hold this probability.", above=0, at_most=1
    )

    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[Samples]:
        tokens = generate(model, memory, request.n, self.choose, request.generator, scored=True)
        return list(map(Samples, tokens.decode(model.vocabulary)))

    def sampling(self) -> dict[str, float]:
        return {"temperature": self.temperature} | ({"top_p": self.top_p} if self.top_p < 1 else {})

    def choose(self, logits: Tensor, generator: torch.Generator | None = None) -> Tensor:
        if self.temperature != 1:
            logits = logits / self.temperature
        if not self.top_k and self.top_p == 1:
            return draw(logits, generator)
        logits, tokens = logits.topk(min(self.top_k or logits.shape[1], logits.shape[1]))
        probabilities = logits.softmax(-1)
        logits.masked_fill_(probabilities.cumsum(-1) - probabilities >= self.top_p, -torch.inf)
        return tokens.gather(1, draw(logits, generator)[:, None])[:, 0]


@dataclass(frozen=True, kw_only=True)
class Greedy(Decoder):
    """The likeliest word each time. Captions of one image differ only through their latents."""

    latent_scale: float | None = option(
        None,
        "Multiplies the latents' deviation. By default the model's own, or 1 for one caption.",
        at_least=0,
    )

    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[Samples]:
        usual = model.latents.scale if request.n > 1 else 1.0
        scale = usual if self.latent_scale is None else self.latent_scale
        shape = len(memory), request.n, model.max_length
        noise = model.latents.greedy(model.tensor([]), shape, scale, request.generator)
        if model.latents.reads_earlier:
            tokens = generate_in_turn(model, memory, noise)
        else:
            rows = noise.flatten(0, 1)
            tokens = generate(model, memory, request.n, likeliest, scored=True, noise=rows)
        return list(map(Samples, tokens.decode(model.vocabulary)))

    def is_independent(self, model: Captioner) -> bool:
        return is_kept_busy(model.device) and (model.writes_sets or not model.latents.width)

    def count(self, n: int | None) -> int:
        return super().count(1 if n is None else n)

    def check_model(self, model: Captioner, n: int) -> None:
        if self.latent_scale is not None and not model.latents.width:
            raise VaricapError("This model has no latents to scale.", "leave out {latent_scale}")
        if n > 1 and not model.latents.width:
            raise VaricapError(
                "This model has no latents, so greedy decoding gives one caption.",
                "pass {n:1}",
                "change {decoder}",
            )
        if n > (most := model.latents.most_captions):
            raise VaricapError(
                f"Greedy decoding gives this model at most {most} captions.", "lower {n}"
            )
