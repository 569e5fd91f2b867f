"""`prepare --detector`, with a tiny DETR."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import varicap
from varicap import VaricapError
from varicap.datasets import store
from varicap.datasets.encoders.detector import Detector
from varicap.datasets.encoders.encoder import DETECTIONS, EncoderSpec
from varicap.photos.decoding import load_photo

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")


def save_detector(folder, nothing_bias=0.0):
    torch.manual_seed(0)
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]}
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(**sizes, out_features=["stage2"]),
        id2label={0: "cat", 1: "dog"},
        num_queries=24,
        d_model=16,
        **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 16 for side in ("encoder", "decoder")},
        **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
        init_std=0.5,
    )
    model = transformers.DetrForObjectDetection(config).eval()
    model.model.query_position_embeddings.weight.data.normal_(std=3)
    model.class_labels_classifier.bias.data[-1] = nothing_bias
    model.save_pretrained(folder)
    processor = transformers.DetrImageProcessorPil(size={"shortest_edge": 32, "longest_edge": 64})
    processor.save_pretrained(folder)
    return model, processor


def prepare(album, detector, **options):
    return album.prepare(detector=detector, encoder=None, **options)


def test_regions_are_what_the_detector_reports(album, tmp_path):
    model, processor = save_detector(tmp_path / "detr")
    data = prepare(album, tmp_path / "detr")
    with torch.no_grad():
        output = model(**processor(load_photo(data.photo(3)), return_tensors="pt"))
    (found,) = processor.post_process_object_detection(output, threshold=0.7)
    order = found["scores"].argsort(descending=True)
    names = [model.config.id2label[each] for each in found["labels"][order].tolist()]

    features, boxes = data.features[3]
    assert 0 < len(names) < 24 and len(features) == 1 + max(10, len(names))
    assert boxes[0].tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(
        boxes[1 : 1 + len(names)], found["boxes"][order].clamp(0, 1), atol=1e-5
    )
    assert data.features.detected_categories()[3] == names
    assert data.categories[3] == sorted(set(names))
    logits = model.class_labels_classifier(torch.tensor(features[1 : 1 + len(names)]).float())
    assert logits.softmax(1).amax(1).tolist() == pytest.approx(
        found["scores"][order].tolist(), abs=0.01
    )


@pytest.mark.parametrize("nothing_bias", [0, 100])
@pytest.mark.parametrize("model", ["object-relation", "apn", "gmm-cvae"])
def test_a_run_captions_new_photos_with_or_without_objects(album, tmp_path, model, nothing_bias):
    save_detector(tmp_path / "detr", nothing_bias)
    data = prepare(album, tmp_path / "detr")
    assert any(data.categories) == (nothing_bias == 0)
    options = {"model": model, "width": 8, "max_steps": 1, "calibration_images": 0}
    varicap.train(data.path, out=tmp_path / "run", **options)
    photos = [Image.new("RGB", size) for size in ((50, 30), (1, 1), (5000, 2))]
    results = varicap.load(tmp_path / "run").caption(photos, decoder="sample", n=2)
    assert [len(each["captions"]) for each in results] == [2, 2, 2]


def test_an_interrupted_job_keeps_its_photos_and_their_categories(
    album, tmp_path, monkeypatch, capsys
):
    save_detector(tmp_path / "detr")
    append = store.StoreWriter.append

    def interrupt(writer, *parts):
        append(writer, *parts)
        if writer.images == 23:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "CHECKPOINT_SECONDS", 0)
        patch.setattr(store.StoreWriter, "append", interrupt)
        prepare(album, tmp_path / "detr")
    resumed = prepare(album, tmp_path / "detr")
    assert "Resuming: 16 of 40" in capsys.readouterr().err
    whole = prepare(album, tmp_path / "detr", out=tmp_path / "whole")
    assert resumed.features.detected_categories() == whole.features.detected_categories()
    assert resumed.fingerprint == whole.fingerprint

    album.prepare(overwrite=True)
    assert not resumed.features.path.exists()


def test_the_users_categories_win(album, tmp_path):
    save_detector(tmp_path / "detr")
    (tmp_path / "objects.json").write_text('{"p3.png": ["horse"]}')
    data = prepare(album, tmp_path / "detr", categories=tmp_path / "objects.json")
    assert list(filter(None, data.categories)) == [["horse"]]


def test_what_is_no_detector_or_goes_with_none_is_refused(album, tmp_path):
    transformers.ResNetConfig().save_pretrained(tmp_path / "resnet")
    with pytest.raises(VaricapError, match="no object detector"):
        prepare(album, tmp_path / "resnet")
    with pytest.raises(VaricapError, match="Leave out `grid`"):
        prepare(album, tmp_path / "resnet", grid=2)
    assert not album.out.exists()


@pytest.mark.hub
def test_detr_finds_the_dog(real_data):
    pytest.importorskip("timm")
    detector = Detector(EncoderSpec("facebook/detr-resnet-50", 1, DETECTIONS), "cpu")
    (found,) = detector([load_photo(real_data / "flickr8k/images/1001773457_577c3a7d70.jpg")])
    assert "dog" in found.categories
