"""Every family of pretrained captioner, beside transformers' own `generate`."""

import peft
import pytest
import tiny
import tiny_pretrained
import torch
import transformers
from pretrained_checks import PHOTOS, SHAPES, assert_greedy_equals_generate, features, load
from torch.testing import assert_close

import varicap
from varicap.core.processes import ProcessGroup
from varicap.datasets.batches import TokenBatch
from varicap.models.decoding.beam import beam_search
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.prefix_tree import draw_pool
from varicap.models.decoding.sampling import draw, generate, generate_in_turn
from varicap.models.decoding.table import DECODERS
from varicap.models.pretrained.families import FAMILIES
from varicap.text.caption import BOUNDARY
from varicap.training.learner import Learner
from varicap.training.microbatches import Microbatch
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.options import TrainingOptions

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")

# Two neighbours of one shape, which are read together, and photos under several prompts.
MIXED = (
    [SHAPES[1], SHAPES[1].rotate(180), SHAPES[0], SHAPES[2], SHAPES[0], SHAPES[2]],
    [None, None, "a red", "a blue square is above a small green circle", "a", None],
)


@pytest.fixture(scope="module", params=tiny_pretrained.BUILDERS)
def folder(request, tmp_path_factory):
    return tiny_pretrained.save(tmp_path_factory.mktemp(request.param), request.param)


def test_every_listed_family_has_a_tiny_model():
    assert {name.replace("-", "_") for name in FAMILIES} < set(tiny_pretrained.BUILDERS)


def test_greedy_output_in_a_mixed_batch_is_that_of_generate(folder):
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    assert_greedy_equals_generate(load(folder, tuned=False), network, folder, *MIXED)


@torch.no_grad()
def test_a_captions_probability_does_not_depend_on_its_batch(folder):
    model = load(folder)
    captions = draw_pool(model, model.read(*MIXED), torch.linspace(0, 1, 4), Request(4))
    for row, (photo, prompt) in enumerate(zip(*MIXED, strict=True)):
        own = TokenBatch(captions.tokens[row, None], captions.mask[row, None])
        alone = model.score(model.read([photo], [prompt]), own)[0]
        assert_close(alone, captions.log_probs[row], atol=2e-3, rtol=1e-4)


def test_a_set_is_scored_as_it_was_written_and_each_weight_of_its_places_learns(folder):
    model = load(folder, places=3)
    memory = model.encode(features(model))
    noise = model.latents.greedy(model.tensor([]), (len(PHOTOS), 3, model.max_length), 1.0)
    written = generate_in_turn(model, memory, noise)
    assert_close(model.score(memory, written), written.log_probs, atol=2e-3, rtol=1e-4)
    assert_close(model.latents.in_order(noise, written), written.noise)
    model.likelihood_loss(memory, written).value.backward()
    assert all(weight.grad.any() for weight in model.places.parameters())


def test_an_exported_adapter_writes_the_same_under_plain_peft(folder, tmp_path):
    model = load(folder)
    model.export(tmp_path / "adapter")
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    tuned = peft.PeftModel.from_pretrained(network, tmp_path / "adapter")
    assert_greedy_equals_generate(model, tuned.base_model.model, folder)


def test_cached_and_parallel_log_probabilities_agree(folder):
    model = load(folder)
    memory = model.encode(features(model, SHAPES))

    def end_soon(logits, _):
        return draw(
            logits.index_add(1, torch.tensor([BOUNDARY]), logits.new_full((len(logits), 1), 4))
        )

    samples = generate(model, memory, 8, end_soon, scored=True)
    assert len(samples.mask.sum(-1).unique()) > 2
    pool = draw_pool(model, memory, torch.linspace(0, 1, 9), Request(5))
    for captions in (samples, pool, beam_search(model, memory, 3)):
        assert_close(model.score(memory, captions), captions.log_probs, atol=2e-3, rtol=1e-4)
    # Training, through stored features, sees a photo as captioning does.
    assert_close(memory.logits, model.read(SHAPES, [None] * 3).logits)
    first, second, _ = memory.logits
    assert not first.allclose(second)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_step_of_every_objective_changes_the_adapter_alone(name, folder):
    model = load(folder)
    images = features(model, SHAPES if name == "xe" else PHOTOS)
    # References that the model is likely to write, so that there are rewards.
    written = generate(model, model.encode(images), 30, draw).decode(model.vocabulary)
    kind = OBJECTIVES[name]
    options = kind.options_type.pick({"epsilon": 1, "label_smoothing": 0.1, "head_start": 0})
    objective = kind(options, model, tiny.FREQUENCIES)
    before = {key: weight.clone() for key, weight in model.network.module.named_parameters()}

    learner = Learner(model, objective, TrainingOptions(weight_decay=0), ProcessGroup())
    torch.manual_seed(1)
    learner.step([Microbatch(tiny.batch_of(model, images, tiny.words(written)), 0)], 0.01)

    after = dict(model.network.module.named_parameters())
    changed = [key for key in before if not before[key].equal(after[key])]
    assert all(weight.grad is not None for weight in model.parameters())
    assert len(changed) > 0.7 * len(list(model.parameters()))
    assert all(".default." in key and "vis" not in key for key in changed)


def test_every_decoder_captions(folder):
    model = varicap.load(folder)
    for decoder in DECODERS:
        (result,) = model.caption(PHOTOS[0], decoder=decoder, max_tokens=8, prefix="a")
        assert result["captions"] and all(each[0] == "a" for each in result["captions"])
