"""Models and batches small enough to check by enumeration."""

import itertools

import torch

from varicap.datasets.batches import Batch, Images, TokenBatch
from varicap.datasets.dataset import Example
from varicap.models.blueprint import FeatureShape
from varicap.models.decoding.decoder import Request
from varicap.models.table import MODELS
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.caption import Caption
from varicap.text.vocabulary import Vocabulary

WORDS = ["dog", "cat", "runs", "sits", "red", "big", "grass", "the"]
REFERENCES = [
    [["the", "dog", "runs"], ["big", "dog"], ["dog", "runs", "grass", "zebra"]],
    [["the", "cat", "sits"], ["red", "cat"]],
    [["red", "grass"], ["the", "big", "grass"], ["grass"]],
]
FREQUENCIES = DocumentFrequencies.count(REFERENCES)
SIZES = {
    "width": 16,
    "feedforward": 24,
    "heads": 2,
    "encoder_layers": 1,
    "latent_width": 3,
    "components": 4,
    "dictionary_size": 4,
    "max_words": 6,
}
NO_DROPOUT = {"dropout": 0, "feature_dropout": 0, "region_dropout": 0, "word_dropout": 0}


def parse(texts):
    """Stands in for spaCy: a caption's first three words are its tuples."""
    return [[text.split()[:size] for size in (1, 2, 3)] for text in texts]


def model(name="transformer", words=WORDS, seed=0, whole_image_first=False, **options):
    """In double precision, and jostled so that no weight is at a special value."""
    torch.manual_seed(seed)
    kind = MODELS[name]
    shape = FeatureShape(width=5, has_boxes=True, whole_image_first=whole_image_first)
    built = kind(kind.options_type.pick(SIZES | options), shape, Vocabulary(words)).double()
    with torch.no_grad():
        for weight in built.parameters():
            weight += 0.1 * torch.randn_like(weight)
        built.words.weight *= 0.5
    if name == "sgae":
        built.parser = parse
    return built.eval()


def images(counts=(4, 2, 3)):
    chance = torch.Generator().manual_seed(1)
    regions = [torch.rand(count, 9, generator=chance).numpy() for count in counts]
    return Images.stack([(each[:, :5], each[:, 5:]) for each in regions])


def captions(sets):
    return [[Caption(" ".join(words), words) for words in image] for image in sets]


def tokens(sets, vocabulary, max_length):
    return TokenBatch.encode(captions(sets), vocabulary, max_length)


def words(sets):
    return [[each.words for each in image] for image in sets]


def decode(decoder, captioner, memory, n):
    return [each.captions for each in decoder(captioner, memory, Request(n))]


def batch_of(captioner, features, references):
    examples = [Example(str(n), None, each) for n, each in enumerate(captions(references))]
    return Batch(features, tokens(references, captioner.vocabulary, captioner.max_length), examples)


def batch(captioner, count=3):
    return batch_of(captioner, images((4, 2, 3)[:count]), REFERENCES[:count])


def every_caption(captioner):
    """All that the model can write, as the captions of one image."""
    lengths = range(1, captioner.max_length + 1)
    words = captioner.vocabulary.words
    written = [list(each) for n in lengths for each in itertools.product(words, repeat=n)]
    return tokens([written], captioner.vocabulary, captioner.max_length)


def gradient(captioner, loss):
    weights = list(captioner.parameters())
    parts = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])
