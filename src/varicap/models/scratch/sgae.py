"""SGAE (Yang et al., 2019): a dictionary, learned from captions' scene graphs, rewrites regions.

Known, from the authors' code: the graph encoder, the dictionary and both decoders, in the variant
without image graphs. Inferred: that an image's graph is the union of its references'. Ours: a rule
parser, and training both decoders together, where the authors train one after the other.

That code is yangxuntu/SGAE. Its dictionary has 10,000 vectors, and the default here is 512. The
parser sees only the words that the vocabulary has.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from varicap.core.options import option
from varicap.datasets.batches import Images, TokenBatch
from varicap.datasets.dataset import Dataset
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import Loss
from varicap.models.scratch.layers import Dropout
from varicap.models.scratch.layout import Layout, Memory, Packing
from varicap.models.scratch.recurrent import AdditiveAttention
from varicap.models.scratch.scene_graph import GraphEncoder, SceneGraph
from varicap.models.scratch.updown import TwoLstms, UpDown
from varicap.models.scratch.word_level import ModelOptions
from varicap.scoring.metrics.spice.parsers import Parser
from varicap.scoring.metrics.spice.rule_parser import load_rule_parser
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class SgaeOptions(ModelOptions):
    dictionary_size: int = option(512, "Vectors in the shared dictionary.", at_least=1)


class TextDecoder(TwoLstms):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.add_layers(attentions=1)


class Sgae(UpDown):
    """The scene graph auto-encoder. `Memory.summary` is its image gates, then the text's."""

    options_type = SgaeOptions

    def __init__(self, options: SgaeOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary, attentions=2)
        width = options.width
        self.dictionary = nn.Parameter(0.01 * torch.rand(options.dictionary_size, width))
        self.to_dictionary = nn.Sequential(
            *(nn.Linear(width, width), nn.LeakyReLU(0.1), Dropout(options.dropout)),
            *(nn.Linear(width, width), nn.LeakyReLU(0.1), Dropout(options.dropout)),
            nn.Linear(width, width),
        )
        self.rewritten_attention = AdditiveAttention(width)
        self.graph_encoder = GraphEncoder(width, options.dropout)
        self.text_decoder = TextDecoder(width)
        self.parser: Parser | None = None  # loaded when it is needed, which decoding never does
        self._graphs: dict[tuple[str, ...], SceneGraph] = {}

    @property
    def is_replayable(self) -> bool:
        return False  # it parses captions on the host

    def fit(self, dataset: Dataset) -> None:
        self._load_parser()  # to fail before anything is written
        super().fit(dataset)

    def rewrite(self, x: Tensor) -> Tensor:
        return (x @ self.dictionary.T).softmax(-1) @ self.dictionary

    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        regions = self.dropout(regions)
        rewritten = self.rewrite(self.to_dictionary(regions))
        projections: dict[nn.Module, tuple[Tensor, Tensor]] = {
            self.attention: self.attention.project(regions),
            self.rewritten_attention: self.rewritten_attention.project(rewritten),
        }
        gates = torch.cat([self.image_gates(summary), self.text_decoder.image_gates(summary)], 1)
        return Memory(gates, mask, projections)

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.word_gates.forward(words) + layout.summaries.chunk(2, 1)[0]

    def reference_states(self, packing: Packing, references: TokenBatch) -> tuple[Tensor, Loss]:
        hidden, nothing = super().reference_states(packing, references)
        return hidden, self.text_loss(packing.memory, references) if self.training else nothing

    def latent_loss(self, memory: Memory, references: TokenBatch) -> Loss:
        # Several processes expect a gradient for every weight, so the text side gets one of zero.
        idle = (*self.graph_encoder.parameters(), *self.text_decoder.parameters())
        return Loss(0 * torch.stack([weight.sum() for weight in idle]).sum())

    def text_loss(self, memory: Memory, references: TokenBatch) -> Loss:
        """The cross-entropy of the references, as written from their own graph."""
        words = self.words.weight * self.width**0.5
        nodes, mask = self.graph_encoder(self._graphs_of(references), words)
        attention = self.text_decoder.attention
        projections = attention.project(self.rewrite(nodes))
        graphs = Memory(memory.summary.chunk(2, 1)[1], mask, {attention: projections})
        packing = Packing(graphs, references.mask)
        inputs = packing.pack(references.inputs)
        hidden = self.unroll(packing, inputs, {}, self.text_decoder)
        loss = cross_entropy(self.logits(packing, inputs, hidden), packing.pack(references.tokens))
        return Loss(loss, {"text_cross_entropy": loss.detach()})

    def _graphs_of(self, references: TokenBatch) -> list[SceneGraph]:
        shown = TokenBatch(references.tokens * references.mask, references.mask)
        images = [
            tuple(" ".join(each.words) for each in image if each.words)
            for image in shown.decode(self.vocabulary)
        ]
        if new := [texts for texts in images if texts not in self._graphs]:
            parsed = iter(self._load_parser()([text for texts in new for text in texts]))
            for texts in new:
                tuples = [each for _ in texts for each in next(parsed)]
                self._graphs[texts] = SceneGraph.of(tuples, self.vocabulary)
        return [self._graphs[texts] for texts in images]

    def _load_parser(self) -> Parser:
        self.parser = self.parser or load_rule_parser("Training sgae")
        return self.parser
