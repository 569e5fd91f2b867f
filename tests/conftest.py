import os
import shutil
from pathlib import Path

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def no_default_downloads():
    """The judge is a download. Its own tests use a tiny one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", "none")
        yield


@pytest.fixture
def no_gpu(monkeypatch):
    """For what holds on a CPU alone. A GPU takes photos in batches, and adds in any order."""
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("VARICAP_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set VARICAP_TEST_DATA to a folder of real COCO and Flickr8k files")
    return Path(folder)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small dataset of generated scenes, with its pictures in the folder `scenes` beside it."""
    import varicap
    from varicap.datasets.scenes import GRID, draw_scenes

    folder = tmp_path_factory.mktemp("scenes")
    captions = draw_scenes(folder / "scenes", {"train": 96, "val": 12, "test": 12})
    varicap.prepare(
        captions, images=captions.parent, encoder="pixels", grid=GRID, out=folder / "dataset"
    )
    return folder / "dataset"


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """A run that has learned the scenes' grammar. Tests that would change it must copy it."""
    import varicap

    run = tmp_path_factory.mktemp("runs") / "xe"
    sizes = {"width": 32, "feedforward": 32, "layers": 1, "batch_size": 8}
    no_dropout = {"dropout": 0, "feature_dropout": 0, "region_dropout": 0, "word_dropout": 0}
    pace = {"learning_rate": 0.01, "max_steps": 240, "validate_every": 120}
    varicap.train(scenes, out=run, **sizes, **no_dropout, **pace)
    return run


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver

    chromium, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    for flag in [*flags.split(), "disable-component-update", "disable-sync"]:
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('browser')}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="session")
def sentence_models(tmp_path_factory):
    import tiny_pretrained

    folder = tmp_path_factory.mktemp("sentences")
    return [tiny_pretrained.save_sentences(folder / each) for each in ("english", "other")]


@pytest.fixture
def tiny_meaning(sentence_models, monkeypatch):
    """The sentence models are tiny."""
    for name, folder in zip(("ENGLISH", "MULTILINGUAL"), sentence_models, strict=True):
        monkeypatch.setattr(f"varicap.core.sentence_model.{name}_MODEL", str(folder))


@pytest.fixture
def sentence_pools(monkeypatch):
    """A tiny pretrained model's pools are of sentences, and not random words. It lists them."""
    import numpy as np

    from varicap.models.decoding.pool_sampler import PoolSampler
    from varicap.text.caption import Caption

    words, seen = ["red", "green", "blue", "square", "circle", "triangle", "small", "large"], []
    draw = PoolSampler.__call__

    def pools(self, model, memory, request):
        if not hasattr(memory, "logits"):  # of a model from scratch, which has only real words
            return draw(self, model, memory, request)
        seen.append(None)
        chance = np.random.default_rng(int(memory.logits.abs().sum() * 1000))
        texts = ("a {} {} is above a {}".format(*chance.choice(words, 3, False)) for _ in range(30))
        return [self.samples([Caption(each, each.split()) for each in texts])]

    monkeypatch.setattr(PoolSampler, "__call__", pools)
    return seen
