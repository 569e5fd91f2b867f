"""How a caption takes account of those before it in its set."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from varicap.text.caption import BOUNDARY

_PACE = 3.0  # these weights start at 0 in a trained model, and have a short stage to grow in


class EarlierCaptions(nn.Module):
    """Reads `earlier` [tokens, ids]: for each token, earlier captions that boundaries set apart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_content = nn.Linear(width, width, bias=False)
        # Two outputs: for saying a word again, and for saying it after the same word as before.
        self.of_word = nn.Linear(width, 2, bias=False)
        self.of_context = nn.Linear(width, 2)
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def content(self, words: nn.Embedding, earlier: Tensor) -> Tensor:
        """[tokens, width]: what the set has said so far."""
        said = embedding_bag(earlier, words.weight, mode="sum", padding_idx=BOUNDARY)
        return self.of_content.forward(said / 2)

    def changes(
        self, words: nn.Embedding, earlier: Tensor, inputs: Tensor, hidden: Tensor
    ) -> Tensor:
        """Return the change [tokens, ids] to the logit of each earlier word."""
        of_words = self.of_word(words.weight) * words.embedding_dim**0.5
        again, same_pair = (of_words[earlier] + self.of_context(hidden)[:, None]).unbind(2)
        follows = pad(earlier[:, :-1], (1, 0), value=BOUNDARY) == inputs[:, None]
        return _PACE * torch.where(earlier == BOUNDARY, 0, again + same_pair * follows)
