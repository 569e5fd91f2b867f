"""A whole captioner that knows only the protocol: a GRU that starts from the image's mean."""

from dataclasses import dataclass

from torch import nn
from torch.nn.functional import cross_entropy

from varicap.extend import Captioner, DecodeState, Options, option


@dataclass(frozen=True, kw_only=True)
class GruOptions(Options):
    size: int = option(32, "Size of the hidden state.", at_least=1)


@dataclass
class GruState(DecodeState):
    hidden: object  # [rows, size]

    def select(self, rows):
        self.hidden = self.hidden[rows]


class Gru(Captioner):
    options_type = GruOptions

    def __init__(self, options, shape, vocabulary):
        super().__init__(vocabulary, max_length=16)
        self.image = nn.Linear(shape.width, options.size)
        self.words = nn.Embedding(len(vocabulary), options.size)
        self.gru = nn.GRU(options.size, options.size, batch_first=True)
        self.output = nn.Linear(options.size, len(vocabulary))

    def encode(self, images):
        return self.image(self.describe(images)).tanh()

    def start(self, memory, n):
        return GruState(memory.repeat_interleave(n, dim=0))

    def step(self, state, inputs, noise):
        state.hidden = self.gru(self.words(inputs)[:, None], state.hidden[None])[1][0]
        return self.output(state.hidden)

    def score(self, memory, captions):
        first = self.start(memory, captions.tokens.shape[1]).hidden
        hidden, _ = self.gru(self.words(captions.inputs.flatten(0, 1)), first[None])
        logits, targets = self.output(hidden).flatten(0, 1), captions.tokens.flatten()
        losses = cross_entropy(logits, targets, reduction="none").view_as(captions.mask)
        return -(losses * captions.mask).sum(-1)
