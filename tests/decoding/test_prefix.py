import pytest
import tiny_pretrained
import torch
from pretrained_checks import PHOTOS, features, load

from varicap.models.decoding.decoder import Request
from varicap.models.decoding.openings import Openings
from varicap.models.decoding.prefix import Prefixed
from varicap.models.decoding.sampling import draw, generate


def test_each_caption_takes_its_own_opening(tmp_path):
    model = load(tiny_pretrained.save(tmp_path, "idefics3"))
    memory, openings = model.encode(features(model)), ("a dog", "the", "a red box")
    together = Openings(openings=openings)(model, memory, Request(3))
    for place, opening in enumerate(openings):
        alone = Openings(openings=(opening,))(model, memory, Request(1))
        texts = [each.captions[place].text for each in together]
        assert texts == [each.captions[0].text for each in alone]
        assert all(each.startswith(opening) for each in texts)


@pytest.mark.parametrize("family", ["blip", "idefics3"])
def test_the_last_word_of_a_prefix_is_not_made_longer(family, tmp_path):
    model = Prefixed(inner := load(tiny_pretrained.save(tmp_path, family)), ["a dog"])
    torch.manual_seed(0)
    samples = generate(model, model.encode(features(inner, PHOTOS[:1])), 100, draw)
    texts = [each.text for each in samples.decode(model.vocabulary)[0]]
    assert all(text.startswith("a dog") and not text[5:6].isalnum() for text in texts)
    assert len(set(texts)) > 10
