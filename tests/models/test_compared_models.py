"""What sets each of the papers' other models apart."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

import varicap
from varicap import VaricapError
from varicap.datasets.batches import Images
from varicap.datasets.dataset import Dataset
from varicap.models.blueprint import FeatureShape
from varicap.models.decoding.sampling import Greedy, generate, likeliest
from varicap.models.runs.run import Run
from varicap.models.scratch.cvae import _pick
from varicap.models.scratch.layout import Packing, Step
from varicap.models.scratch.object_relation import displacements
from varicap.models.table import MODELS
from varicap.text.vocabulary import Vocabulary


def first_state(model, count=3):
    return Step(model.encode(tiny.images([count])), 1, model.max_length)


def random_rows(count):
    return torch.randn(count, 1, tiny.SIZES["width"], dtype=torch.double)


def test_additive_attention_and_the_sentinel_follow_their_equations():
    model = tiny.model("adaatt")
    state, attention = first_state(model), model.attention
    hidden, sentinel = random_rows(2)
    regions = state.memory.projections[attention][1][0]
    keys = torch.cat([attention.key(regions), attention.sentinel_key(sentinel)])
    weights = attention.energy((keys + attention.query(hidden)).tanh()).softmax(0)
    assert_close(attention(hidden, state, sentinel), weights.T @ torch.cat([regions, sentinel]))


def test_in_att2in_the_image_reaches_the_cell_but_no_gate():
    model = tiny.model("att2in")
    gates = model.word_gates(random_rows(1)[0])
    cells = []
    for count in (2, 4):
        state = first_state(model, count)
        hidden = model.recur(state, gates)
        cells.append(state.recurrent["cell"])
        assert_close(hidden / cells[-1].tanh(), gates.chunk(5, dim=1)[2].sigmoid())
    assert not cells[0].allclose(cells[1])


def test_closed_gates_shut_out_attention_in_both_halves_of_aoa():
    model = tiny.model("aoa")
    regions, mask = random_rows(3).transpose(0, 1), torch.ones(1, 3, dtype=torch.bool)

    def passed():
        refined = model.refiners[0](regions, mask) - regions
        return refined.abs().max(), model.context(regions[0, :1], first_state(model)).abs().max()

    assert min(passed()) > 0.01
    for layer in (model.refiners[0], model.context):
        layer.out.bias.data[tiny.SIZES["width"] :] = -100
    assert max(passed()) < 1e-20


def test_box_geometry_is_relative_to_the_attending_box():
    boxes = torch.tensor([[[0.0, 0.0, 0.2, 0.4], [0.3, 0.5, 0.7, 0.7]]])
    assert displacements(boxes)[0, 0, 1].exp().tolist() == pytest.approx([2, 1, 2, 0.5])
    assert_close(displacements(0.5 * boxes + 0.2), displacements(boxes))
    assert displacements(torch.zeros(1, 2, 4)).isfinite().all()


@pytest.mark.parametrize(("name", "changes"), [("transformer", False), ("object-relation", True)])
def test_geometry_enters_attention(name, changes):
    model, images = tiny.model(name), tiny.images()
    model.regions.box = None  # the other way in for boxes
    references = tiny.batch(model).references
    before, after = (
        model.score(model.encode(replace(images, boxes=boxes)), references)[0, 0]
        for boxes in (images.boxes, images.boxes.flip(1))
    )
    assert before.allclose(after) != changes


def test_object_relation_asks_for_boxes():
    kind = MODELS["object-relation"]
    with pytest.raises(VaricapError, match="needs the regions' boxes"):
        kind(kind.options_type(max_words=4), FeatureShape(5, False, False), Vocabulary(["dog"]))


def test_the_meshed_decoder_reads_each_encoder_layer_through_its_own_gate():
    model = tiny.model("meshed-memory", encoder_layers=2, layers=1)
    references = tiny.batch(model).references

    def last_layer_matters():
        total = model.score(model.encode(tiny.images()), references)[0, 0]
        slots = [block.attentions[0].values for block in model.encoder.blocks]
        first, last = (each.abs().max() for each in torch.autograd.grad(total, slots))
        assert first > 1e-6
        return last > 1e-20

    assert last_layer_matters()
    model.decoder.blocks[0].attentions[1].gates[1].bias.data[:] = -100
    assert not last_layer_matters()


@pytest.mark.parametrize("name", ["cvae", "gmm-cvae"])
def test_the_kl_is_that_of_the_gaussians(name):
    model = tiny.model(name, beta=3.0)
    batch = tiny.batch(model)
    memory, mask = model.encode(batch.images), batch.references.mask
    means, log_variances, _ = model._infer(Packing(memory, mask), batch.references)
    scale = model.deviation
    posterior = Normal(model.centres + scale * means, scale * (log_variances / 2).exp())
    each = kl_divergence(posterior, Normal(model.centres, scale)).sum(2).mean(1)  # equal weights
    expected = 3 * each[mask[..., 0].flatten()].sum() / mask.sum()
    assert_close(model.latent_loss(memory, batch.references).value, expected)


@pytest.mark.parametrize("name", ["cvae", "gmm-cvae"])
def test_one_latent_serves_a_whole_caption(name):
    model = tiny.model(name)
    memory = model.encode(tiny.images([3]))
    captions = generate(model, memory, 1, likeliest)
    scores = []
    for positions in (slice(0), slice(1, None), slice(1)):
        noise = captions.noise.clone()
        noise[:, :, positions] += 1
        scores.append(model.score(memory, replace(captions, noise=noise)).item())
    assert scores[0] == scores[1] != scores[2]


def test_components_are_drawn_by_their_weights():
    torch.manual_seed(0)
    drawn = _pick(torch.tensor([[0.0, 0.75, 0.0, 0.25, 0.0]]), torch.randn(20_000))
    shares = drawn.bincount(minlength=5) / len(drawn)
    assert shares.tolist() == pytest.approx([0, 0.75, 0, 0.25, 0], abs=0.01)


@pytest.fixture
def two_signals(tmp_path):
    """Odd and even images differ strongly. Cats and dogs differ weakly, and go by the half."""
    random = np.random.default_rng(0)
    (tmp_path / "features").mkdir()
    for image in range(40):
        features = random.normal(0, 0.05, (2, 6)) + [image % 2] * 6
        features[:, 0] = image < 20
        np.save(tmp_path / "features" / f"{image}.npy", features.astype(np.float32))
    rows = [{"image": image, "caption": "a pet", "split": "train"} for image in range(40)]
    (tmp_path / "captions.json").write_text(json.dumps(rows))
    instances = {
        "categories": [{"id": 17, "name": "cat"}, {"id": 18, "name": "dog"}],
        "images": [{"id": i, "file_name": f"COCO_train2014_{i:012}.jpg"} for i in range(40)],
        "annotations": [{"image_id": i, "category_id": 17 + (i < 20)} for i in range(40)],
    }
    (tmp_path / "instances.json").write_text(json.dumps(instances))
    return tmp_path


def prepared(folder, **options):
    out = folder / "dataset"
    varicap.prepare(folder / "captions.json", features=folder / "features", out=out, **options)
    return Dataset.open(out)


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
@pytest.mark.parametrize("labelled", [True, False])
def test_the_mixture_follows_categories_or_else_clusters(two_signals, labelled):
    data = prepared(two_signals, categories=two_signals / "instances.json" if labelled else ())
    out = two_signals / "run"
    varicap.train(data.path, out=out, model="gmm-cvae", width=8, components=2, max_steps=1)
    model, _ = Run.open(out).load_model("last", torch.device("cpu"))
    weights = model.weigh_components(Images.read(data, range(40)))
    like_the_first = (weights.argmax(1) == weights[0].argmax()).tolist()
    assert like_the_first == [i < 20 if labelled else i % 2 == 0 for i in range(40)]
    assert math.isclose(weights.amax(1).min(), 1)


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"other.jpg": ["dog"]}', "none of the captions' images"),
        ('{"1": "dog"}', "no list of names"),
        ('{"annotations": [{"image_id": 1, "caption": "a"}]}', "'categories' is missing"),
        ("image,category", "Cannot read object categories"),
    ],
)
def test_unusable_categories_are_refused(two_signals, content, cause):
    (two_signals / "bad.json").write_text(content)
    with pytest.raises(VaricapError, match=cause):
        prepared(two_signals, categories=[two_signals / "bad.json"])
    assert not (two_signals / "dataset").exists()


@pytest.mark.parametrize("name", ["cvae", "gmm-cvae", "vat"])
def test_the_latent_scale_widens_the_gaussians_and_leaves_the_components(name):
    model = tiny.model(name)
    noises = []
    for scale in (1, 4):
        torch.manual_seed(0)
        noises.append(model.latents.greedy(model.tensor([]), (1, 3, 2), scale)[0])
    choices = 1 if "cvae" in name else tiny.SIZES["latent_width"]
    ratios = (noises[1] / noises[0]).flatten(0, 1).mean(0)
    assert ratios.tolist() == [1] * choices + [4] * tiny.SIZES["latent_width"]


def test_several_greedy_captions_take_the_models_latent_scale_unless_told():
    def written(stored, n=9, **options):
        model = tiny.model("cvae", latent_scale=stored)
        return tiny.decode(Greedy(**options), model, model.encode(tiny.images()), n)

    assert written(30) == written(1, latent_scale=30) != written(1)
    assert written(30, n=1) == written(1, n=1)
    assert all(len({c.text for c in image}) == 1 for image in written(30, latent_scale=0))
    with pytest.raises(VaricapError, match="no latents to scale"):
        Greedy(latent_scale=2).check_model(tiny.model(), 1)


@pytest.mark.parametrize(("beta", "collapses"), [(10, True), (0, False)])
def test_a_collapsed_kl_is_warned_of(scenes, tmp_path, recwarn, beta, collapses):
    options = {"width": 8, "latent_width": 2, "batch_size": 4, "learning_rate": 0.02}
    options |= {"max_steps": 100, "validate_every": 100, "calibration_images": 0}
    varicap.train(scenes, out=tmp_path, model="cvae", beta=beta, **options)
    assert any("ignores its latents" in str(each.message) for each in recwarn) == collapses


def test_adaptive_attentions_three_layers_follow_the_authors_code():
    model = tiny.model("adaatt")
    state, gates = first_state(model), model.word_gates(random_rows(1)[0])
    output = model.recur(state, gates)
    hidden, cell = state.recurrent["hidden"], state.recurrent["cell"]
    sentinel = model.to_sentinel[0](gates.chunk(5, dim=1)[4].sigmoid() * cell.tanh()).relu()
    query = model.to_query[0](hidden).tanh()
    assert_close(output, model.to_output[0](query + model.attention(query, state, sentinel)).tanh())


@pytest.mark.parametrize("simplified", [False, True])
def test_the_meshed_gates_also_shut_out_the_residual(simplified):
    model = tiny.model("meshed-memory", simplified=simplified)
    attention, x = model.decoder.blocks[0].attentions[1], random_rows(1)[0]
    attention.gates[0].bias.data[:] = -100
    assert_close(attention(x, first_state(model)), x * simplified)


@pytest.mark.parametrize("simplified", [False, True])
def test_aoas_lstm_reads_the_refined_mean(simplified):
    model = tiny.model("aoa", simplified=simplified)
    model.refined_norm.weight.data.zero_()
    summaries = model.encode(tiny.images()).summary
    assert summaries.allclose(model.refined_norm.bias.expand(3, -1)) != simplified
    rates = model.context_dropout.rate, model.refiners[0].gate_dropout.rate
    assert rates == ((0, 0) if simplified else (0.15, 0.15))
