"""A caption's place in a set and the captions before it, as the latents of any set writer."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from varicap.datasets.batches import TokenBatch
from varicap.models.latents import Latents
from varicap.text.caption import BOUNDARY

PLACES_HELP = (
    "Captions in the set that a run learns to write. By default 5. A pretrained model takes it "
    "too, and has 0, for single captions, unless it learns from pseudo-references."
)


@dataclass(frozen=True, kw_only=True)
class PlaceLatents(Latents):
    """A caption's place and the earlier captions, in its first position's noise.

    The place is a centred one-hot vector, so scaling it moves the places apart about their mean.
    The ids of the earlier captions follow it, each caption padded to the same length.
    """

    room: int  # for the ids of one earlier caption

    @classmethod
    def of(cls, places: int, max_length: int, scale: float, *, reads_earlier: bool) -> Self:
        room = max_length + 1  # so that a boundary follows one that was cut off
        return cls(
            width=places + reads_earlier * (places - 1) * room,
            scale=scale,
            most_captions=places,
            reads_earlier=reads_earlier,
            room=room,
        )

    def of_places(self, like: Tensor, places: Tensor) -> Tensor:
        """Return the noise of these places, with no earlier captions."""
        count = self.most_captions
        centred = torch.eye(count, device=like.device, dtype=like.dtype) - 1 / count
        return pad(centred, (0, self.width - count), value=BOUNDARY)[places]

    def draw(
        self, like: Tensor, shape: tuple[int, ...], generator: torch.Generator | None = None
    ) -> Tensor:
        places = torch.randint(self.most_captions, shape, generator=generator, device=like.device)
        return self.of_places(like, places)

    def greedy(
        self,
        like: Tensor,
        shape: tuple[int, int, int],
        scale: float,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        places = torch.arange(shape[1], device=like.device)[:, None]
        return (scale * self.of_places(like, places)).expand(*shape, -1)

    def after(self, noise: Tensor, earlier: Tensor) -> Tensor:
        place = noise[..., 0, : self.most_captions]
        ids = pad(earlier, (0, self.room - earlier.shape[-1]), value=BOUNDARY).flatten(-2)
        latents = torch.cat([place, ids.to(noise.dtype)], dim=-1)
        latents = pad(latents, (0, self.width - latents.shape[-1]), value=BOUNDARY)
        return latents[..., None, :].expand_as(noise)

    def in_order(self, like: Tensor, captions: TokenBatch) -> Tensor:
        """Return the noise of the places in turn. When they are full, another set begins."""
        ids, noises = captions.tokens.where(captions.mask, BOUNDARY), []
        for slot in range(ids.shape[1]):
            place = slot % self.most_captions
            noise = self.of_places(like, torch.full_like(ids[:, slot], place))
            noises.append(self.after(noise, ids[:, slot - place : slot]))
        return torch.stack(noises, dim=1)

    def read(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's place, its earlier ids, and the scale that its place was given."""
        place, earlier = latents.tensor_split([self.most_captions], dim=1)
        return place, earlier.long(), place.amax(1, keepdim=True) - place.amin(1, keepdim=True)


def repeat_changes(weights: Tensor, earlier: Tensor, inputs: Tensor) -> Tensor:
    """Return the change [rows, ids] to the logit of each `earlier` id, after the ids `inputs`.

    `weights` [rows, ids, 2] are for saying it again, and for saying it after the same id as before.
    """
    again, same_pair = weights.unbind(2)
    follows = pad(earlier[:, :-1], (1, 0), value=BOUNDARY) == inputs[:, None]
    return torch.where(earlier == BOUNDARY, 0, again + same_pair * follows)
