"""What a GPU needs, as far as a CPU can show it, and the rest on a GPU if there is one."""

import gradients
import numpy as np
import pytest
import replaying
import runs
import tiny
import tiny_pretrained
import torch
from pretrained_checks import PHOTOS, features, load
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import varicap
from varicap.core.devices import mixed_precision
from varicap.core.processes import ProcessGroup
from varicap.models.decoding import beam, prefix_tree, sampling
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.table import DECODERS
from varicap.models.pretrained.captioner import Pretrained
from varicap.models.table import MODELS
from varicap.training.objectives.table import OBJECTIVES

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_bfloat16_gives_every_weight_a_gradient(device, name, objective):
    found = {}
    for precision in ("float32", "bfloat16"):
        model = tiny.model(name, **tiny.NO_DROPOUT).float().to(device)
        microbatches = [gradients.microbatch(model, [0, 1, 2], 0)]
        found[precision] = gradients.gradient(
            model, objective, microbatches, ProcessGroup(), precision=precision
        )
    assert found["bfloat16"].isfinite().all() and not torch.equal(*found.values())
    if objective == "xe":  # the others sample, and rounding may change a sample
        assert torch.cosine_similarity(*found.values(), dim=0) > 0.99


class Waits(TorchDispatchMode):
    """Counts the operations that make a host wait for its GPU."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += replaying.waits(operation, args)
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("module", [sampling, beam])
def test_only_the_check_for_finished_captions_waits_for_the_card(name, module, monkeypatch):
    model = tiny.model(name)
    memory = model.encode(tiny.images())

    def waits():
        with Waits() as counted:
            if module is beam:
                beam.beam_search(model, memory, 2, 2, 0.5)
            else:
                sampling.generate(model, memory, 3, sampling.Sample(top_k=5, top_p=0.9).choose)
        return counted.count

    assert waits() > 0
    monkeypatch.setattr(module, "worth_checking", lambda *_: False)
    assert waits() == 0


@pytest.mark.parametrize("name", ["transformer", "vat", *tiny_pretrained.BUILDERS])
def test_a_pool_is_drawn_without_waiting_for_the_card(name, tmp_path, monkeypatch):
    if name in MODELS:
        model, images = tiny.model(name), tiny.images()
    else:
        model = load(tiny_pretrained.save(tmp_path, name)).double()
        images = features(model)
    memory, steps, step = model.encode(images), [], model.step
    monkeypatch.setattr(model, "step", lambda *given: steps.append(counted.count) or step(*given))

    def draw():
        request = Request(5, torch.Generator().manual_seed(0))
        return prefix_tree.draw_pool(model, memory, torch.linspace(0, 2, 12), request)

    with Waits() as counted:
        expected = draw()
        steps.clear()
        monkeypatch.setattr(prefix_tree, "worth_checking", lambda position, _: position % 4 == 3)
        found = draw()
    *between_checks, at_a_check = np.diff(steps)[:4]
    assert max(between_checks) == (name == "florence2") < at_a_check  # it reads a mask of its own
    assert found.tokens.equal(expected.tokens)
    assert_close(found.log_probs, expected.log_probs)


def test_batches_grow_to_the_memory_and_are_halved_when_it_runs_out(tmp_path, monkeypatch):
    model = varicap.load(tiny_pretrained.save(tmp_path, "blip"), judge="none", precision="float32")
    photos, sizes, read = PHOTOS * 6, [], Pretrained.read
    expected = model.caption(photos, 2, pool=4)

    def read_few(self, photos, prompts):
        sizes.append(len(photos))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError
        return read(self, photos, prompts)

    monkeypatch.setattr(Pretrained, "read", read_few)
    monkeypatch.setattr(Pretrained, "most_rows", lambda *_: 4 * 13)
    model.writer._takes_batches, room = True, 4
    found = model.caption(photos, 2, pool=4)
    assert sizes == [1, 13, 6, 3, 3, 3, 3, 3, 2] and found == expected
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        model.caption(photos, 2, pool=4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", tiny_pretrained.BUILDERS)
def test_a_first_step_in_mixed_precision_leaves_later_decoding_alone(name, device, tmp_path):
    folder = tiny_pretrained.save(tmp_path, name)
    fresh, stepped = load(folder).to(device), load(folder).to(device)
    images = features(fresh).to(fresh.device)
    with mixed_precision(stepped.device, "bfloat16"):
        stepped.encode(images)
    assert_close(stepped.encode(images).logits, fresh.encode(images).logits)


def test_no_kernel_is_fetched_from_the_hub(tmp_path, monkeypatch):
    folder, asked = tiny_pretrained.save(tmp_path, "blip"), []
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *a, **_: asked.append(a))
    varicap.load(folder, judge="none")
    assert not asked


@needs_cuda
@pytest.mark.parametrize("name", MODELS)
def test_a_run_from_a_card_decodes_on_both_devices(name, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("varicap.models.scratch.sgae.load_rule_parser", lambda _: tiny.parse)
    first, second = tmp_path / "xe", tmp_path / "rl"
    varicap.train(scenes, out=first, model=name, width=32, max_steps=200, compile=True)
    varicap.train(scenes, out=second, init=first, max_steps=5, accumulate=2, epsilon=0.5)
    losses = [record["cross_entropy"] for record in runs.log(first, "train")]
    assert losses[-1] < losses[0] * 0.7
    for decoder in DECODERS:
        for device in ("cuda", "cpu"):
            result = varicap.evaluate(second, decoder=decoder, device=device, metrics="cider")
            assert result["scores"]["cider"] > 0
