from dataclasses import replace

import pytest
import tiny
import torch

from varicap import VaricapError
from varicap.decoding.prefix import Prefixed
from varicap.decoding.sampling import Greedy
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


def test_training_gives_each_reference_the_place_in_which_it_is_likeliest():
    model = tiny.model("places", places=2, **tiny.NO_DROPOUT)
    memory = model.encode(tiny.images([3]))
    references = tiny.tokens([tiny.REFERENCES[1]], model.vocabulary, model.max_length)
    noise = model.greedy_noise(1, 2, 1)[None, :, : references.tokens.shape[2]]
    either = [
        model.likelihood_loss(memory, replace(references, noise=each)).value.item()
        for each in (noise, noise.flip(1))
    ]
    assert max(either) - min(either) > 1e-3
    for each in (noise, noise.flip(1)):
        loss = model.train().likelihood_loss(memory, replace(references, noise=each))
        assert loss.value.item() == pytest.approx(min(either))
        assert model.training


@pytest.mark.parametrize("prefix", [None, "the"])
def test_greedy_captions_take_the_places_in_turn(prefix):
    model = tiny.model("places", places=3, latent_scale=30)
    model = Prefixed(model, prefix) if prefix else model
    whole = greedy(model, 3)
    assert any(len({*map(tuple, image)}) > 1 for image in whole)
    assert greedy(model, 3) == whole
    assert greedy(model, 2) == [image[:2] for image in whole]
    assert all(len({*map(tuple, image)}) == 1 for image in greedy(model, 3, latent_scale=0))
    with pytest.raises(VaricapError, match="at most 3 captions"):
        Greedy().check_model(model, 4)
