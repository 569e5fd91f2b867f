"""What a card needs, as far as a CPU can show it, and the rest on a card if there is one."""

import gradients
import pytest
import runs
import tiny
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import varicap
from varicap.decoding import beam, sampling
from varicap.decoding.table import DECODERS
from varicap.models.table import MODELS
from varicap.objectives.table import OBJECTIVES
from varicap.processes import ProcessGroup

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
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
    """Counts the operations that make a host wait for its card."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        masks = name.startswith("index") and isinstance(args[1], list)
        masks = masks and any(each is not None and each.dtype == torch.bool for each in args[1])
        self.count += masks or name in ("_local_scalar_dense", "nonzero", "masked_select", "equal")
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


@needs_cuda
@pytest.mark.parametrize("name", MODELS)
def test_a_run_from_a_card_decodes_on_both_devices(name, scenes, tmp_path):
    first, second = tmp_path / "xe", tmp_path / "rl"
    varicap.train(scenes, out=first, model=name, width=32, max_steps=200, compile=True)
    varicap.train(scenes, out=second, init=first, max_steps=5, accumulate=2, epsilon=0.5)
    losses = [record["cross_entropy"] for record in runs.log(first, "train")]
    assert losses[-1] < losses[0] * 0.7
    for decoder in DECODERS:
        for device in ("cuda", "cpu"):
            result = varicap.evaluate(second, decoder=decoder, device=device, metrics="cider")
            assert result["scores"]["cider"] > 0
