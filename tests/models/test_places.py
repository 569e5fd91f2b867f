from dataclasses import replace

import pytest
import tiny
import torch
from torch.testing import assert_close

from varicap import VaricapError
from varicap.models.decoding.prefix import Prefixed
from varicap.models.decoding.sampling import Greedy, generate_in_turn
from varicap.models.scratch.places import assign


def greedy(model, n, **options):
    sets = tiny.decode(Greedy(**options), model, model.encode(tiny.images()), n)
    return tiny.words(sets)


def test_the_strongest_preference_gets_its_place_first():
    # Both prefer place 0, and the second, though less likely anywhere, prefers it more.
    fits = torch.tensor([[[-1.0, -2], [-10, -19]], [[-5, -1], [-3, -2]]])
    assert assign(fits, torch.ones(2, 2, dtype=torch.bool)).tolist() == [[1, 0], [1, 0]]


def test_padding_takes_no_place_from_a_reference():
    fits = torch.tensor([[[-2.0, -1], [-9, 0]]])
    assert assign(fits, torch.tensor([[True, False]]))[0, 0] == 1


def test_more_references_than_places_share_them_evenly():
    fits = torch.tensor([0.0, -5, -9]) + torch.rand(4, 7, 3, generator=torch.manual_seed(0))
    for places in assign(fits, torch.ones(4, 7, dtype=torch.bool)):
        assert places.bincount().tolist() == [3, 2, 2]


def test_a_model_that_reads_nothing_earlier_learns_each_reference_in_its_likeliest_place():
    model = tiny.model("places", places=2, reads_earlier=False, **tiny.NO_DROPOUT)
    memory = model.encode(tiny.images([3]))
    references = tiny.tokens([tiny.REFERENCES[1]], model.vocabulary, model.max_length)
    noise = model.latents.greedy(model.tensor([]), references.tokens.shape, 1)
    either = [
        model.likelihood_loss(memory, replace(references, noise=each)).value.item()
        for each in (noise, noise.flip(1))
    ]
    assert max(either) - min(either) > 1e-3
    for each in (noise, noise.flip(1)):
        loss = model.train().likelihood_loss(memory, replace(references, noise=each))
        assert loss.value.item() == pytest.approx(min(either))
        assert model.training


@pytest.mark.parametrize("reads_earlier", [True, False])
@pytest.mark.parametrize("prefix", [None, "the"])
def test_greedy_captions_take_the_places_in_turn(prefix, reads_earlier):
    model = tiny.model("places", places=3, latent_scale=30, reads_earlier=reads_earlier)
    model = Prefixed(model, [prefix]) if prefix else model
    whole = greedy(model, 3)
    assert any(len({*map(tuple, image)}) > 1 for image in whole)
    assert greedy(model, 3) == whole
    assert greedy(model, 2) == [image[:2] for image in whole]
    assert all(len({*map(tuple, image)}) == 1 for image in greedy(model, 3, latent_scale=0))
    with pytest.raises(VaricapError, match="at most 3 captions"):
        Greedy().check_model(model, 4)


def loss(model, references):
    """In nats, summed over one image's references."""
    tokens = tiny.tokens([references], model.vocabulary, model.max_length)
    found = model.likelihood_loss(model.encode(tiny.images([3])), tokens)
    return found.value.item() * found.tokens


def test_a_reference_reads_those_before_it_in_its_own_set_and_no_others():
    model = tiny.model("places", places=2)
    one, other, last = (tiny.WORDS[start : start + 3] for start in range(3))

    def cost_of_last(*before):
        return loss(model, [*before, last]) - loss(model, before)

    assert cost_of_last(one) != pytest.approx(cost_of_last(other))
    assert cost_of_last(one, other) == pytest.approx(loss(model, [last]))
    assert cost_of_last(other, other, one) == pytest.approx(cost_of_last(one))


def test_decoding_gives_a_caption_the_latents_that_training_does():
    model = tiny.model("places", places=3)
    memory = model.encode(tiny.images())
    noise = model.latents.greedy(model.tensor([]), (3, 3, model.max_length), 1)
    written = generate_in_turn(model, memory, noise)
    assert_close(written.noise, model.latents.in_order(written.noise, written))
    assert_close(written.log_probs, model.score(memory, written))


def silent(model):
    for weight in (*model.earlier.parameters(), model.places.weight):
        weight.data.zero_()
    return model


@pytest.mark.parametrize("prefix", [None, "the"])
def test_a_penalty_on_earlier_words_keeps_them_out_of_later_captions(prefix):
    model = silent(tiny.model("places", places=2)).with_max_tokens(3)
    writer = Prefixed(model, [prefix]) if prefix else model
    assert all(first == second for first, second in greedy(writer, 2))
    model.earlier.of_context.bias.data[0] = -100
    for first, second in greedy(writer, 2):
        assert not {*first} & {*second[bool(prefix) :]}


def test_a_word_pair_counts_only_within_a_caption():
    model = silent(tiny.model("places", places=3))
    model.earlier.of_context.bias.data[1] = 1
    earlier, inputs = torch.tensor([[4, 5, 0, 6, 5, 0]]).expand(3, -1), torch.tensor([0, 4, 5])
    hidden = model.words.weight[:3]
    changes = model.earlier.changes(model.words, earlier, inputs, hidden)
    assert [each.nonzero()[:, 0].tolist() for each in changes] == [[0, 3], [1], []]
