"""What sets MAC, SGAE and APN apart."""

from dataclasses import replace

import pytest
import runs
import tiny
import torch
from torch.testing import assert_close

import varicap
from varicap import VaricapError
from varicap.datasets.batches import Images
from varicap.models.scratch import apn, sgae
from varicap.models.scratch.layers import RegionSelfAttention
from varicap.models.scratch.scene_graph import SceneGraph
from varicap.text.caption import UNKNOWN


def rows(*shape):
    return torch.randn(*shape, tiny.SIZES["width"], dtype=torch.double)


def test_macs_lstm_writes_the_summary_alone_from_every_layer():
    model = tiny.model("mac", encoder_layers=2)
    regions, mask = rows(1, 4), torch.ones(1, 4, dtype=torch.bool)
    before = model.relate(regions, mask, None)
    model.across_layers.hidden_gates.weight.data += 1  # which one layer alone would never use
    changed = (model.relate(regions, mask, None) != before).any(-1)
    assert changed.tolist() == [[True, False, False, False]]


@pytest.mark.parametrize("name", ["mac", "apn", "sgae"])
def test_shuffling_the_regions_changes_nothing(name):
    model, images = tiny.model(name), tiny.images([5])
    order = [3, 0, 4, 2, 1]
    shuffled = Images(images.features[:, order], images.boxes[:, order], images.mask)
    references = tiny.batch(model, 1).references
    assert_close(*(model.score(model.encode(each), references) for each in (images, shuffled)))


def links_by_the_equations(queries_and_keys):
    queries, keys = queries_and_keys.chunk(2, -1)
    places = torch.arange(len(queries))
    neighbours = (places[:, None] - places).abs() == 1
    shares = (queries @ keys.T / keys.shape[1]).masked_fill(~neighbours, -torch.inf).softmax(1)
    return (shares * shares.T).sqrt().diagonal(1)


def test_each_word_has_the_links_of_the_last_word_of_its_prefix():
    torch.manual_seed(0)
    chain = 3 * rows(6)
    damping = apn.word_damping(apn.links(chain[None]))[0]
    assert (damping.diagonal() == 1).all()
    for word in range(1, 6):
        links = links_by_the_equations(chain[: word + 1])
        assert_close(damping[word, :word], links.flip(0).cumprod(0).flip(0))


def test_region_damping_is_symmetric_and_falls_with_distance_but_not_with_depth():
    layer = tiny.model("apn").encoder.blocks[0].attentions[0]
    x, mask = rows(1, 8), (torch.arange(8) < 6)[None]
    _, first = layer(x, mask, 0.0)
    assert_close(first[0, :4], links_by_the_equations(layer.neighbours(layer.norm(x))[0, 1:6]))
    shallow, deep = (apn.region_damping(each)[0] for each in (first, layer(x, mask, first)[1]))
    assert_close(shallow, shallow.T)
    assert (shallow[0].diff() < 0).all() and (shallow.diagonal() == 1).all()
    assert (deep >= shallow).all() and (deep > shallow).any()


def test_with_every_link_at_one_attention_is_ordinary():
    layer = tiny.model("apn").encoder.blocks[0].attentions[0]
    ordinary = RegionSelfAttention(tiny.SIZES["width"], layer.heads, 0).double()
    ordinary.load_state_dict(layer.state_dict(), strict=False)
    x, mask = rows(1, 5), (torch.arange(5) < 4)[None]
    assert_close(layer(x, mask, 1.0)[0], ordinary(x, mask))
    assert not layer(x, mask, 0.0)[0].allclose(ordinary(x, mask))


def test_regions_are_read_from_top_left_to_bottom_right():
    boxes = torch.tensor([[[0.5, 0.5], [0.0, 0.0], [0.5, 0.1], [0.0, 0.5], [0.2, 0.1]]])
    mask = torch.tensor([[True, False, True, True, True]])
    assert apn.reading_order(boxes, mask).tolist() == [[4, 2, 3, 0, 1]]


def test_a_rewritten_vector_lies_within_the_dictionary():
    model = tiny.model("sgae")
    rewritten = model.rewrite(10 * rows(50))
    least, most = model.dictionary.aminmax(dim=0)
    assert ((least <= rewritten) & (rewritten <= most)).all()
    assert rewritten.std(0).min() > 0.001


def test_the_text_loss_trains_the_dictionary_and_not_the_image_decoder():
    model = tiny.model("sgae").train()
    batch = tiny.batch(model)
    model.text_loss(model.encode(batch.images), batch.references).value.backward()
    assert model.dictionary.grad.abs().max() > 1e-6
    assert model.language_gates.weight.grad is None


def test_the_nodes_follow_their_equations_in_any_order_of_tuples():
    model = tiny.model("sgae")
    encoder, words = model.graph_encoder, model.words.weight
    tuples = [
        ("dog", "cat", "runs grass"),
        ("dog", "red"),
        ("dog", "big"),
        ("dog",),
        ("dog", "red"),
    ]
    graphs = [SceneGraph.of(each, model.vocabulary) for each in ([], tuples, tuples[::-1])]
    nodes, mask = encoder(graphs, words)

    dog, cat, runs, _, red, big, grass, _ = words[2:]
    triple = torch.cat([dog, cat, (runs + grass) / 2])
    expected = [
        (encoder.alone(cat) + encoder.as_object(triple)) / 2,
        (encoder.alone(dog) + encoder.as_subject(triple)) / 2,
        sum(encoder.with_attribute(torch.cat([dog, each])) for each in (red, big)) / 2,
        encoder.relation(triple),
    ]
    assert mask.sum(1).tolist() == [1, 4, 4]
    assert_close(nodes[0, 0], encoder.alone(words[UNKNOWN]))
    assert_close(nodes[1:], torch.stack(expected).expand(2, -1, -1))


def test_an_images_graph_is_of_its_own_captions_and_parsed_once():
    model, parsed = tiny.model("sgae"), []
    model.parser = lambda texts: parsed.extend(texts) or tiny.parse(texts)
    references = tiny.batch(model).references
    flipped = replace(references, tokens=references.tokens.flip(0), mask=references.mask.flip(0))
    graphs = model._graphs_of(references)
    assert graphs[1] == SceneGraph.of(
        [("the",), ("the", "cat"), ("the", "cat", "sits"), ("red",), ("red", "cat")],
        model.vocabulary,
    )
    assert model._graphs_of(flipped) == graphs[::-1]
    assert len(parsed) == 8


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
def test_only_cross_entropy_training_needs_the_parser(scenes, tmp_path, monkeypatch):
    options = {"max_steps": 1, "calibration_images": 0}
    with monkeypatch.context() as patch:
        patch.setattr(sgae, "load_rule_parser", lambda _: tiny.parse)
        varicap.train(scenes, out=tmp_path / "xe", model="sgae", width=8, **options)
    assert runs.log(tmp_path / "xe", "train")[0]["text_cross_entropy"] > 0

    monkeypatch.setattr("varicap.scoring.metrics.spice.rule_parser._SPACY_MODEL", "absent")
    varicap.train(scenes, out=tmp_path / "reward", init=tmp_path / "xe", **options)
    photo = scenes.parent / "scenes/test-0000.png"
    assert varicap.load(tmp_path / "reward").caption(photo, decoder="greedy")[0]["captions"]
    with pytest.raises(VaricapError, match="Training sgae needs spaCy"):
        varicap.train(scenes, out=tmp_path / "other", model="sgae", width=8, **options)
    assert not (tmp_path / "other/run.json").exists()
