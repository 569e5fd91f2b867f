"""The Python API leaves its program's global settings alone. The command line may change them."""

import sys
from types import SimpleNamespace

import pytest
import torch
from PIL import Image, PngImagePlugin

from varicap import VaricapError
from varicap.core import devices
from varicap.core.plugins import allowing, imported
from varicap.photos.decoding import load_photo


@pytest.fixture(params=["library", "command line"])
def ours(request, monkeypatch):
    monkeypatch.setattr("varicap.core.host._is_ours", request.param == "command line")
    return request.param == "command line"


def test_photos_open_whatever_pillows_limits_are_and_leave_them(tmp_path, monkeypatch):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("nodes", "{}" * 100, zip=True)
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png", pnginfo=notes)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 10)
    assert load_photo(tmp_path / "a.png").size == (64, 64)
    with pytest.raises(VaricapError):
        load_photo(tmp_path / "missing.png")
    assert (Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK) == (100, 10)


def test_code_is_found_in_the_working_folder(ours, tmp_path, monkeypatch):
    (tmp_path / f"beside_{ours}.py").write_text("answer = 42")
    monkeypatch.chdir(tmp_path)
    before = [each for each in sys.path if each]
    monkeypatch.setattr(sys, "path", [*before])
    with allowing(name := f"beside_{ours}:answer"):
        assert imported(name) == 42
    assert sys.path == before + [str(tmp_path)] * ours


def test_only_the_command_line_sets_the_gpu_and_cudnn(ours, monkeypatch):
    calls, gpu = [], torch.device("cuda:1")
    monkeypatch.setattr(torch, "zeros", lambda *_, **__: SimpleNamespace(device=gpu, item=int))
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch.backends.cuda, "enable_cudnn_sdp", calls.append)
    assert devices.choose_device("cuda:1") == gpu
    assert calls == ([gpu, False] if ours else [])
