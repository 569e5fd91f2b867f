"""The scene graph of an image's captions, and SGAE's encoder of it (Yang et al., 2019)."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pad_sequence

from varicap.models.scratch.layers import Dropout
from varicap.text.caption import UNKNOWN, Caption
from varicap.text.vocabulary import Vocabulary

Label = tuple[int, ...]  # the ids of its words


class SceneGraph(NamedTuple):
    """Objects, by their labels, and what is said of them, by their places in `objects`."""

    objects: list[Label]
    attributes: list[tuple[int, Label]]
    relations: list[tuple[int, int, Label]]  # subject, object, relation

    @classmethod
    def of(cls, tuples: Iterable[Sequence[str]], vocabulary: Vocabulary) -> "SceneGraph":
        """The union of SPICE's tuples. With none, it has one unknown object."""

        def label(text: str) -> Label:
            return tuple(vocabulary.encode(Caption(text, text.split())))

        facts = sorted({tuple(each) for each in tuples})
        names = sorted({name for each in facts for name in each[: 1 + (len(each) == 3)]})
        place = names.index
        return cls(
            list(map(label, names)) or [(UNKNOWN,)],
            [(place(each[0]), label(each[1])) for each in facts if len(each) == 2],
            [(place(each[0]), place(each[1]), label(each[2])) for each in facts if len(each) == 3],
        )


class GraphEncoder(nn.Module):
    """A node for each object, each object that has attributes, and each relation."""

    def __init__(self, width: int, rate: float) -> None:
        super().__init__()

        def layer(inputs: int) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs * width, width), nn.ReLU(), Dropout(rate))

        self.alone, self.with_attribute = layer(1), layer(2)
        self.as_subject, self.as_object, self.relation = layer(3), layer(3), layer(3)

    def forward(self, graphs: Sequence[SceneGraph], words: Tensor) -> tuple[Tensor, Tensor]:
        """Nodes [images, nodes, width] and their mask, from the embeddings of all `words`."""

        def numbers(values: Iterable[int]) -> Tensor:
            return torch.tensor(list(values), dtype=torch.long, device=words.device)

        def embed(labels: list[Label]) -> Tensor:
            starts = numbers(accumulate(map(len, labels), initial=0))
            return embedding_bag(numbers(chain(*labels)), words, starts, include_last_offset=True)

        # All the graphs are encoded as one.
        firsts = list(
            zip(accumulate((len(g.objects) for g in graphs), initial=0), graphs, strict=False)
        )
        attributes = [(first + i, label) for first, g in firsts for i, label in g.attributes]
        relations = [(first + s, first + o, r) for first, g in firsts for s, o, r in g.relations]
        objects = embed([label for graph in graphs for label in graph.objects])
        owners = numbers(each[0] for each in attributes)
        subjects, targets = numbers(r[0] for r in relations), numbers(r[1] for r in relations)

        pairs = torch.cat([objects[owners], embed([each[1] for each in attributes])], dim=1)
        triples = torch.cat(
            [objects[subjects], objects[targets], embed([r[2] for r in relations])], 1
        )
        in_context = _means(
            torch.cat([self.alone(objects), self.as_subject(triples), self.as_object(triples)]),
            torch.cat([numbers(range(len(objects))), subjects, targets]),
            len(objects),
        )
        described = _means(self.with_attribute(pairs), owners, len(objects))[owners.unique()]
        kinds = (
            in_context.split([len(graph.objects) for graph in graphs]),
            described.split([len({i for i, _ in graph.attributes}) for graph in graphs]),
            self.relation(triples).split([len(graph.relations) for graph in graphs]),
        )
        nodes = [torch.cat(parts) for parts in zip(*kinds, strict=True)]
        counts = numbers(map(len, nodes))
        padded = pad_sequence(nodes, batch_first=True)
        return padded, torch.arange(padded.shape[1], device=words.device) < counts[:, None]


def _means(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    sums = rows.new_zeros(count, rows.shape[1]).index_add(0, groups, rows)
    return sums / groups.bincount(minlength=count).clamp(min=1)[:, None]
