"""Drawing many captions of an image, with one pass of the model for each distinct prefix."""

import sys

import torch
from torch import Tensor

from varicap.datasets.batches import TokenBatch
from varicap.models.captioner import Captioner, Encoded, replayable
from varicap.models.decoding.decoder import Request, rows_at_once, worth_checking
from varicap.text.caption import BOUNDARY

_BLOCK = 64


@torch.no_grad()
def draw_pool(
    model: Captioner, memory: Encoded, temperatures: Tensor, request: Request
) -> TokenBatch:
    """A caption at each temperature, where 0 is greedy, for each image.

    The random numbers are drawn first, so a caption doesn't depend on those written beside it.
    """
    images, shape = len(memory), (len(temperatures), model.max_length)
    streams = request.streams(images)
    chances = torch.stack([torch.rand(shape, generator=g, device=model.device) for g in streams])
    noise = torch.stack([model.draw_noise(*shape, generator=each) for each in streams])
    most = min(rows_at_once() or sys.maxsize, model.most_rows(memory))
    size = max(1, min(len(temperatures), most // images))
    parts = [
        _grow(model, memory, *part)
        for part in zip(
            temperatures.split(size), chances.split(size, 1), noise.split(size, 1), strict=True
        )
    ]
    tokens, log_probs = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))
    mask = torch.nn.functional.pad(tokens[..., :-1] != BOUNDARY, (1, 0), value=True)
    return TokenBatch(tokens, mask, noise, log_probs)


@replayable
def _grow(
    model: Captioner, memory: Encoded, temperatures: Tensor, chances: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    images, n, length = chances.shape
    chances, noise = chances.flatten(0, 1), noise.flatten(0, 1)
    temperatures = temperatures.repeat(images)
    tokens = torch.full(chances.shape, BOUNDARY, device=model.device)
    log_probs = chances.new_zeros(len(tokens), dtype=model.dtype)
    live = torch.arange(len(tokens), device=model.device)  # the unfinished captions
    # Each one's row in the model's state. Captions with latents of their own can't share one,
    # and nor can those that may part between two checks.
    sharing = not model.latents.width and worth_checking(0, model.device)
    rows = live // n if sharing else live.clone()
    state = model.start(memory, 1 if sharing else n)
    inputs = tokens.new_full((images if sharing else len(live),), BOUNDARY)
    going = torch.ones_like(live, dtype=torch.bool)
    for position in range(length):
        row_noise = noise.new_zeros(len(inputs), noise.shape[2])
        row_noise[rows] = noise[live, position]
        scores = model.step(state, inputs, row_noise).log_softmax(-1)
        chosen = _choose(scores, rows, temperatures[live], chances[live, position])
        tokens[live, position] = chosen = chosen.where(going, BOUNDARY)
        log_probs[live] += scores[rows, chosen].where(going, 0)
        going = chosen != BOUNDARY
        if not worth_checking(position, model.device):
            inputs = torch.empty_like(inputs).index_put_((rows,), chosen)
            continue
        if position + 1 == length or not len(kept := going.nonzero()[:, 0]):
            break
        ids = scores.shape[1]
        branches, rows = (rows * ids + chosen)[kept].unique(return_inverse=True)
        parents, places = _keeping_places(branches // ids)
        state.select(parents)
        inputs = torch.empty_like(branches).index_put_((places,), branches % ids)
        live, rows, going = live[kept], places[rows], going[kept]
    return tokens.view(images, n, length), log_probs.view(images, n)


def _choose(scores: Tensor, rows: Tensor, temperatures: Tensor, chances: Tensor) -> Tensor:
    """Draw by inverting the distribution, over blocks and then within one: cumsum is slow."""
    padded = torch.nn.functional.pad(scores, (0, -scores.shape[1] % _BLOCK), value=-torch.inf)
    sharpness = 1 / temperatures.clamp(min=1e-6)[:, None]
    weights = padded.index_select(0, rows).mul_(sharpness)
    weights = torch.softmax(weights, -1, out=weights).view(len(rows), -1, _BLOCK)
    ends = torch.nn.functional.pad(weights.sum(-1).cumsum_(-1), (1, 0))
    target = (1 - chances[:, None]) * ends[:, -1:]
    block = torch.searchsorted(ends, target) - 1
    within = weights[torch.arange(len(rows), device=rows.device), block[:, 0]].cumsum(-1)
    rest = torch.minimum(target - ends.gather(1, block), within[:, -1:])
    return (block * _BLOCK + torch.searchsorted(within, rest))[:, 0]


def _keeping_places(parents: Tensor) -> tuple[Tensor, Tensor]:
    """Ascending `parents` in an order in which few rows move, and the new place of each."""
    stays = parents < len(parents)
    stays[1:] &= parents[1:] != parents[:-1]
    free = torch.ones_like(stays).index_fill_(0, parents[stays], False)
    places = parents.masked_scatter(~stays, free.nonzero()[:, 0])
    return torch.empty_like(parents).index_put_((places,), parents), places
