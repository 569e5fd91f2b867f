import pytest
import tiny
import torch
from torch.testing import assert_close

from varicap import VaricapError
from varicap.models.decoding import beam, sampling
from varicap.models.decoding.sampling import Greedy, Sample, draw, generate, likeliest
from varicap.models.decoding.table import make_decoding


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1, 0, 16, 4, 9]),
        ({"top_k": 2}, [0, 0, 4, 0, 3]),
        ({"top_k": 99}, [1, 0, 4, 2, 3]),
        ({"top_p": 0.75}, [0, 0, 4, 2, 3]),
        ({"top_p": 0.01}, [0, 0, 1, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [0, 0, 4, 0, 3]),
    ],
)
def test_words_are_drawn_in_the_right_proportions(options, expected):
    torch.manual_seed(0)
    logits = torch.tensor([0.1, 0, 0.4, 0.2, 0.3]).log().repeat(50_000, 1)
    shares = Sample(**options).choose(logits).bincount(minlength=5) / len(logits)
    expected = torch.tensor(expected) / sum(expected)
    assert_close(shares, expected, atol=0.01, rtol=0)
    assert (shares == 0).equal(expected == 0)


def test_captions_are_drawn_as_often_as_they_are_scored():
    model = tiny.model(words=["dog", "cat"], max_words=3)
    memory = model.encode(tiny.images([3]))
    captions = tiny.every_caption(model)
    samples = generate(model, memory, 20_000, draw).tokens[0]
    shares = (samples[:, None] == captions.tokens[0]).all(-1).double().mean(0)
    assert_close(shares, model.score(memory, captions)[0].exp(), atol=0.01, rtol=0)


def test_checking_rarely_for_finished_captions_changes_nothing(monkeypatch):
    model = tiny.model()
    model.word_bias.data[0] += 1
    memory = model.encode(tiny.images())

    def decode():
        return generate(model, memory, 1, likeliest), beam.beam_search(model, memory, 2, 2, 0.5)

    expected = decode()
    for module in (sampling, beam):
        monkeypatch.setattr(module, "worth_checking", lambda *_: False)
    for found, wanted in zip(decode(), expected, strict=True):
        assert not wanted.mask.all()
        assert found.tokens.equal(wanted.tokens)
        assert found.mask.equal(wanted.mask)


def test_greedy_gives_several_captions_only_with_latents():
    assert Greedy().count(None) == 1
    Greedy().check_model(tiny.model("vat"), 5)
    with pytest.raises(VaricapError, match="no latents"):
        Greedy().check_model(tiny.model(), 5)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bean", {}, "Did you mean 'beam'"),
        ("sample", {"temprature": 1}, "Did you mean 'temperature'"),
        ("beam", {"top_k": 3}, "only to the decoder sample"),
        ("sample", {"temperature": 0}, "temperature must be at least"),
        ("sample", {"temperature": float("nan")}, "a finite number, not nan"),
        ("sample", {"top_k": 1.5}, "a whole number, not 1.5"),
        ("select", {"diversity": 2}, "at most 1"),
        ("select", {"diversity": "high"}, "or 'human', not 'high'"),
    ],
)
def test_bad_options_name_their_cause(name, options, message):
    with pytest.raises(VaricapError, match=message):
        make_decoding(name, None, options)
