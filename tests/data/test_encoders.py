import json
import os
import subprocess
import sys

import numpy as np
import pytest
import runs
import torch
import transformers
from PIL import Image

import varicap
from varicap import VaricapError
from varicap.datasets.encoders.encoder import EncoderSpec
from varicap.datasets.encoders.loading import load_encoder
from varicap.photos.decoding import load_photo

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VISION = {**SIZES, "image_size": 16, "patch_size": 4}
MODELS = {
    "siglip": lambda: transformers.SiglipModel(
        transformers.SiglipConfig(vision_config=VISION, text_config=SIZES)
    ),
    "vit classifier": lambda: transformers.ViTForImageClassification(
        transformers.ViTConfig(**VISION)
    ),
    "resnet": lambda: transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    ),
}


def save_model(folder, kind):
    torch.manual_seed(0)
    model = MODELS[kind]().eval()
    model.save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model


def test_pixels_go_row_by_row_with_their_boxes():
    photo = Image.new("RGB", (100, 60))
    photo.paste("white", (50, 0, 100, 30))
    ((features, boxes, _),) = load_encoder(EncoderSpec("pixels", 2))([photo])
    assert features.shape == (5, 192)
    assert features.mean(1).tolist() == [-0.5, -1, 1, -1, -1]
    assert boxes[[0, 2]].tolist() == [[0, 0, 1, 1], [0.5, 0, 1, 0.5]]


def test_specs_survive_json_and_differ_by_grid():
    spec = EncoderSpec("some/model", 3)
    assert EncoderSpec.from_json(json.loads(json.dumps(spec.to_json()))) == spec
    assert spec != EncoderSpec("some/model", 4)


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_folder_gives_its_pooled_embedding_and_cells(tmp_path, kind):
    model = save_model(tmp_path, kind)
    levels = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    ((features, _, _),) = load_encoder(EncoderSpec(str(tmp_path), 2), "cpu")(
        [Image.fromarray(levels)]
    )

    pixels = torch.from_numpy(levels).permute(2, 0, 1)[None] / 127.5 - 1
    with torch.no_grad():
        output = (model.vision_model if kind == "siglip" else model.base_model)(pixels)
    hidden = output.last_hidden_state[0]
    patches = hidden.permute(1, 2, 0) if kind == "resnet" else hidden[-16:].reshape(4, 4, 8)
    pooled = hidden[0] if kind == "vit classifier" else output.pooler_output.flatten()
    np.testing.assert_allclose(features[0], pooled, atol=1e-5)
    np.testing.assert_allclose(features[2], patches[:2, 2:].mean((0, 1)), atol=1e-5)


def test_weights_in_pytorchs_format_load_but_run_no_code(tmp_path):
    weights, photo = save_model(tmp_path, "resnet").state_dict(), Image.new("RGB", (9, 9), "red")
    expected = load_encoder(EncoderSpec(str(tmp_path)), "cpu")([photo])[0].features
    (tmp_path / "model.safetensors").unlink()
    torch.save(weights, tmp_path / "pytorch_model.bin")
    np.testing.assert_allclose(
        load_encoder(EncoderSpec(str(tmp_path)), "cpu")([photo])[0].features, expected, atol=1e-6
    )

    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Touch()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(VaricapError, match="Cannot load"):
        load_encoder(EncoderSpec(str(tmp_path)), "cpu")
    assert not (tmp_path / "ran").exists()


def test_an_encoder_that_masks_its_patches_is_refused(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTMAEConfig(image_size=32, patch_size=8, intermediate_size=8, **sizes)
    transformers.ViTMAEModel(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    with pytest.raises(VaricapError, match="other features each time"):
        load_encoder(EncoderSpec(str(tmp_path)), "cpu")


def test_a_run_keeps_its_hub_commit_and_works_offline(scenes, tmp_path, monkeypatch):
    repository = tmp_path / "cache/models--maker--encoder"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a request was made"))

    def publish(commit, seed):
        model = save_model(repository / "snapshots" / commit, "resnet")
        torch.manual_seed(seed)
        for weight in model.parameters():
            weight.data += torch.randn_like(weight)
        model.save_pretrained(repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)

    def prepare(out):
        photos = scenes.parent / "scenes"
        return varicap.prepare(
            photos / "captions.json", images=photos, encoder="maker/encoder", grid=1, out=out
        )

    def caption():
        photo = scenes.parent / "scenes/test-0000.png"
        return varicap.load(tmp_path / "run").caption(photo, decoder="greedy", scores=True)

    publish("a" * 40, 0)
    assert prepare(tmp_path / "old")["encoder"]["revision"] == "a" * 40
    varicap.train(tmp_path / "old", out=tmp_path / "run", max_steps=1, **runs.SMALL)
    before = caption()
    publish("b" * 40, 1)
    assert caption() == before
    prepare(tmp_path / "new")
    with pytest.raises(VaricapError, match=r"commit aaaaaaaa.*commit bbbbbbbb"):
        varicap.evaluate(tmp_path / "run", dataset=tmp_path / "new")


def test_a_model_with_its_own_code_is_refused(tmp_path):
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "homemade.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(VaricapError, match="needs its own code"):
        load_encoder(EncoderSpec(str(tmp_path)), "cpu")


def test_an_unreachable_hub_says_how_to_use_a_folder(album, tmp_path):
    arguments = [name.replace("pixels", "some/model") for name in album.arguments()]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "varicap", *arguments]
    result = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert result.returncode == 2
    assert "Cannot reach the Hugging Face hub" in result.stderr
    assert "pass it as --encoder" in result.stderr
    assert not album.out.exists()


@pytest.mark.hub
def test_the_default_encoder_agrees_with_ready_made_features(real_data):
    with np.load(sorted((real_data / "flickr8k/features").glob("*.npz"))[0]) as part:
        names, expected = part["names"][:2], (part["codes"] * part["step"] + part["mean"])[:2]
    paths = [real_data / "flickr8k/images" / name for name in names]
    encoded = load_encoder(EncoderSpec(), "cpu")([load_photo(path) for path in paths])
    features = np.stack([each.features for each in encoded])
    cosines = torch.cosine_similarity(torch.tensor(features), torch.tensor(expected).float(), dim=2)
    assert cosines.min() > 0.995
