"""Beam search, and diverse beam search (Vijayakumar et al., 2018), of which it is one group."""

from dataclasses import dataclass

import torch
from torch import Tensor

from varicap.core.errors import VaricapError
from varicap.core.options import option
from varicap.datasets.batches import TokenBatch
from varicap.models.captioner import Captioner, Encoded
from varicap.models.decoding.decoder import Decoder, Request, worth_checking
from varicap.text.caption import BOUNDARY, Samples


@torch.no_grad()
def beam_search(
    model: Captioner,
    memory: Encoded,
    beams: int,
    groups: int = 1,
    penalty: float = 0,
    generator: torch.Generator | None = None,
    latent_scale: float = 1,
) -> TokenBatch:
    """Every beam of every group: first each group's best, then each group's second, and so on."""
    images, width, length = len(memory), groups * beams, model.max_length
    state, rows = model.start(memory, width), torch.arange(images * width, device=model.device)
    tokens = torch.full((images * width, 1 + length), BOUNDARY, device=model.device)
    noise = model.draw_noise(images * width, length, generator=generator)
    noise[..., model.latents.choices :] *= latent_scale
    first_rows = rows[::width, None]
    # A group's beams start alike, so only one of them may be extended.
    scores = torch.where(rows % beams == 0, 0, -torch.inf).view(images, width)
    finished = torch.zeros_like(rows, dtype=torch.bool)
    for position in range(length):
        log_probs = model.step(state, tokens[:, position], noise[:, position]).log_softmax(-1)
        # Earlier groups penalise under `width - beams` words, so no word beyond these can win.
        gains, words = log_probs.topk(min(width, log_probs.shape[1]))
        # A finished beam has one way on, which is free.
        gains[:, 0].masked_fill_(finished, 0)
        gains[:, 1:].masked_fill_(finished[:, None], -torch.inf)
        words.masked_fill_(finished[:, None], _PADDING)
        totals = scores[..., None] + gains.view(images, width, -1)
        scores, parents, chosen = _extend(totals, words.view_as(totals), beams, penalty)

        parents = (first_rows + parents).flatten()
        state.reorder(parents)
        tokens = tokens[parents]
        tokens[:, position + 1] = chosen.flatten().clamp(min=BOUNDARY)
        noise[:, : position + 1] = noise[parents, : position + 1]
        finished = tokens[:, position + 1] == BOUNDARY
        if worth_checking(position, model.device) and finished.all():
            break

    ranks = scores.view(images, groups, beams).argsort(descending=True, stable=True)
    order = (rows[::beams].view(images, groups, 1) + ranks).mT.flatten(1)
    mask = tokens[:, :-1] != BOUNDARY
    mask[:, 0] = True
    return TokenBatch(tokens[order, 1:], mask[order], noise[order], scores.flatten()[order])


_PADDING = -1  # what a finished beam "writes": unlike a boundary, it is never penalised


def _extend(
    totals: Tensor, words: Tensor, beams: int, penalty: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Choose each group's next beams among `words`, which is [images, all beams, choices].

    As in the paper, the penalty steers the choice but doesn't enter a beam's score.
    """
    choices = words.shape[2]
    scores, parents, chosen = [], [], words.new_empty(len(words), 0)
    for start in range(0, words.shape[1], beams):
        group_totals = totals[:, start : start + beams].flatten(1)
        group_words = words[:, start : start + beams].flatten(1)
        repeats = (group_words[..., None] == chosen[:, None]).sum(-1) * (group_words != _PADDING)
        best = (group_totals - penalty * repeats).topk(beams).indices
        scores.append(group_totals.gather(1, best))
        parents.append(start + best // choices)
        chosen = torch.cat([chosen, group_words.gather(1, best)], dim=1)
    return torch.cat(scores, dim=1), torch.cat(parents, dim=1), chosen


@dataclass(frozen=True, kw_only=True)
class Beam(Decoder):
    beam_size: int = option(5, "Beams, raised to -n if that is more.", at_least=1, at_most=1024)

    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[Samples]:
        beams = beam_search(
            model,
            memory,
            self.rows(request.n),
            generator=request.generator,
            latent_scale=model.latents.beam_scale,
        )
        return [Samples(captions[: request.n]) for captions in beams.decode(model.vocabulary)]

    def rows(self, n: int) -> int:
        return max(n, self.beam_size)


@dataclass(frozen=True, kw_only=True)
class DiverseBeam(Decoder):
    groups: int = option(0, "Groups of beams; 0 for one per caption.", at_least=0, at_most=1024)
    beams_per_group: int = option(1, "Beams in each group.", at_least=1, at_most=1024)
    hamming_penalty: float = option(
        0.5, "Cost of a word, for each earlier group's beam that has just used it.", at_least=0
    )

    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[Samples]:
        beams = beam_search(
            model,
            memory,
            self.beams_per_group,
            self.groups or request.n,
            self.hamming_penalty,
            request.generator,
        )
        return [Samples(captions[: request.n]) for captions in beams.decode(model.vocabulary)]

    def count(self, n: int | None) -> int:
        n = super().count(n)
        if n > self.rows(n):
            raise VaricapError(
                f"{self.groups} groups of {self.beams_per_group} beams cannot give {n} captions.",
                "raise {groups} or {beams_per_group}",
                "lower {n}",
            )
        return n

    def rows(self, n: int) -> int:
        return (self.groups or n) * self.beams_per_group
