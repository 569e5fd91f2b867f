from types import SimpleNamespace

import pytest
import torch
from torch import nn

from varicap.core import devices
from varicap.models.pretrained import int8


@pytest.mark.parametrize("product", [None, lambda a, b: torch.zeros(32, 32, dtype=torch.int32)])
def test_layers_stay_floats_if_the_product_fails_or_is_wrong(product, monkeypatch):
    monkeypatch.setattr(int8, "has_kernel", int8.has_kernel.__wrapped__)
    monkeypatch.setattr(int8, "has_vnni", lambda: True)
    monkeypatch.setattr(torch, "_int_mm", product)
    int8.quantise(network := nn.Sequential(nn.Linear(8, 8)))
    assert type(network[0]) is nn.Linear


@pytest.mark.parametrize("vnni", [True, False])
def test_the_product_works_on_x86(vnni, monkeypatch):
    monkeypatch.setattr(int8, "has_vnni", lambda: vnni)
    on_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    assert int8.has_kernel.__wrapped__() == on_x86


@pytest.mark.parametrize(
    "cpu",
    [
        SimpleNamespace(get_capabilities=lambda: {"avx512_bf16": False, "avx512_vnni": True}),
        SimpleNamespace(_is_avx512_bf16_supported=lambda: False, _is_vnni_supported=lambda: True),
    ],
)
def test_the_cpus_extensions_are_read_with_or_without_the_public_call(cpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch, "cpu", cpu)
    assert int8.has_vnni() and not devices.cpu_has_bfloat16()
