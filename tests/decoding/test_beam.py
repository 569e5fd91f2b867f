import pytest
import tiny
import torch
from torch.testing import assert_close

from varicap import VaricapError
from varicap.models.decoding.beam import Beam, DiverseBeam, beam_search
from varicap.models.decoding.prefix import Prefixed
from varicap.models.decoding.sampling import generate, likeliest
from varicap.models.table import MODELS

without_latents = pytest.mark.parametrize("name", ["transformer", "updown"])


@without_latents
def test_a_wide_beam_ranks_every_caption_correctly(name):
    model = tiny.model(name, words=["dog", "cat", "runs"], max_words=3)
    memory = model.encode(tiny.images([3]))
    captions = tiny.every_caption(model)
    order = model.score(memory, captions)[0].argsort(descending=True)
    assert beam_search(model, memory, beams=len(order)).tokens[0].equal(captions.tokens[0, order])


@without_latents
def test_one_beam_is_greedy(name):
    model = tiny.model(name)
    memory = model.encode(tiny.images())
    assert beam_search(model, memory, 1).tokens.equal(generate(model, memory, 1, likeliest).tokens)


@pytest.mark.parametrize("name", MODELS)
def test_beams_are_ranked_by_their_scores_under_their_own_latents(name):
    model = tiny.model(name)
    if hasattr(model, "latent"):
        model.latent.weight.data *= 10
    memory = model.encode(tiny.images())
    scores = model.score(memory, beam_search(model, memory, 12))
    assert_close(scores, scores.sort(descending=True).values)


@pytest.mark.parametrize("name", MODELS)
def test_one_group_is_beam_search(name):
    model = tiny.model(name, beam_latent_scale=1)
    memory = model.encode(tiny.images())

    def decode(decoder):
        torch.manual_seed(0)
        return tiny.decode(decoder, model, memory, 4)

    one_group = DiverseBeam(groups=1, beams_per_group=4, hamming_penalty=5)
    assert decode(one_group) == decode(Beam(beam_size=4))


@pytest.mark.parametrize("prefix", [False, True])
@pytest.mark.parametrize(
    ("decoder", "options", "varies"),
    [
        (Beam(), {"components": 1}, False),
        (Beam(), {"components": 4}, True),
        (Beam(), {"components": 1, "beam_latent_scale": 1}, True),
        (DiverseBeam(), {"components": 1}, True),
    ],
)
def test_plain_beams_of_vat_draw_components_and_take_their_means(decoder, options, varies, prefix):
    model = tiny.model("vat", **options)
    model.latent.weight.data *= 10
    if prefix:
        model = Prefixed(model, tiny.WORDS[:1])
    memory = model.encode(tiny.images())
    first, second = (tiny.decode(decoder, model, memory, 4) for _ in range(2))
    assert (first != second) == varies


@pytest.mark.parametrize("name", MODELS)
def test_a_huge_penalty_gives_each_group_its_own_first_words(name):
    model = tiny.model(name)
    beams = beam_search(model, model.encode(tiny.images()), beams=2, groups=4, penalty=1e9)
    for image in beams.tokens[..., 0].view(3, 2, 4):
        groups = [set(words) for words in image.T.tolist()]
        assert len(set.union(*groups)) == sum(map(len, groups))


@torch.no_grad()
def plain_diverse_beams(model, memory, beams, groups, penalty):
    """The paper's algorithm, one hypothesis at a time."""

    def next_log_probs(prefix):
        state = model.start(memory, 1)
        for token in [0, *prefix]:
            logits = model.step(state, torch.tensor([token]), model.draw_noise(1))
        return logits[0].log_softmax(0).tolist()

    found = [[(0.0, [])] for _ in range(groups)]
    for position in range(model.max_length):
        used = []
        for group, hypotheses in enumerate(found):
            options = []
            for score, prefix in hypotheses:
                if prefix[-1:] == [0]:
                    options.append((score, score, prefix))
                    continue
                for word, gain in enumerate(next_log_probs(prefix)):
                    total = score + gain
                    options.append((total - penalty * used.count(word), total, [*prefix, word]))
            found[group] = [each[1:] for each in sorted(options, reverse=True)[:beams]]
            used += [prefix[-1] for _, prefix in found[group] if len(prefix) > position]
    ranked = [sorted(group, reverse=True) for group in found]
    return [
        model.vocabulary.decode(group[rank][1]).words for rank in range(beams) for group in ranked
    ]


@pytest.mark.parametrize(("beams", "groups"), [(1, 4), (2, 2), (2, 3)])
def test_batched_diverse_beams_match_the_plain_algorithm(beams, groups):
    model = tiny.model()
    model.word_bias.data[0] -= 0.5
    images = tiny.images()
    found = beam_search(model, model.encode(images), beams, groups, penalty=0.5)
    assert tiny.words(found.decode(model.vocabulary)) == [
        plain_diverse_beams(model, model.encode(images[[row]]), beams, groups, 0.5)
        for row in range(3)
    ]


def test_too_few_beams_for_the_captions_is_an_error():
    with pytest.raises(VaricapError, match="2 groups of 1 beams cannot give 5"):
        DiverseBeam(groups=2).count(None)


def test_the_decoders_pass_their_options_on():
    model = tiny.model()
    memory = model.encode(tiny.images())

    def written(decoder, n):
        return tiny.words(tiny.decode(decoder, model, memory, n))

    def searched(*options):
        return tiny.words(beam_search(model, memory, *options).decode(model.vocabulary))

    assert written(Beam(beam_size=30), 2) == [each[:2] for each in searched(30)] != searched(2)
    assert written(DiverseBeam(hamming_penalty=9), 3) == searched(1, 3, 9) != searched(1, 3, 0.5)
