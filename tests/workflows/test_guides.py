"""Each guide runs from top to bottom, on toy data and with tiny models under the real names."""

import json
from pathlib import Path

import manual
import pytest
import sharding
import tiny_image_text
import tiny_pretrained
from chat import Chat, choice
from fastapi.testclient import TestClient
from local_server import serving
from serving import ready

from varicap.cli.main import COMMANDS, main
from varicap.datasets.encoders.encoder import DEFAULT_ENCODER
from varicap.pipeline import presets
from varicap.studies import demo

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
GUIDES = sorted(manual.ROOT.glob("docs/guides/*.md"))
BRIEFLY = {"train": ["--max-steps=1"], "study": ["--max-steps=1"], "serve": ["--port=0"]}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tiny_pretrained.save(folder / presets.DEFAULT_MODEL, "blip")
    tiny_pretrained.save(folder / presets.PROMPTED_MODEL, "idefics3")
    tiny_image_text.save(folder / DEFAULT_ENCODER, "Siglip")
    return folder


def save_captions(photos):
    texts = [[f"a {word} square near box {n}" for word in ("big", "flat", "red")] for n in photos]
    rows = [{"image_id": n, "caption": each} for n in photos for each in texts[n]]
    Path("captions.csv").write_text(
        "image,caption\n" + "".join("{image_id}.jpg,{caption}\n".format(**row) for row in rows)
    )
    images = [{"id": n, "file_name": f"{n}.jpg"} for n in photos]
    annotations = [row | {"id": n} for n, row in enumerate(rows)]
    Path("annotations.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    for name, word in {"captions": "big", "theirs": "round"}.items():
        results = [{"image_id": n, "caption": f"a {word} square by box {n}"} for n in photos]
        Path(f"{name}.json").write_text(json.dumps(results))


def judges_too(request):
    return [choice("Yes")] if "yes" in str(request["messages"][0]["content"][-1]).lower() else None


def visit(server, sockets):
    """Stand in for a person who opens the page and then stops it."""
    with sockets[0], TestClient(server.config.app, base_url="http://127.0.0.1") as client:
        assert ready(client).get("/").status_code == 200


@pytest.fixture
def run(models, sentence_pools, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for publisher in models.iterdir():
        Path(publisher.name).symlink_to(publisher)
    monkeypatch.setattr(presets, "DEFAULT_JUDGE", "judging:colours")
    monkeypatch.setattr("uvicorn.Server.run", visit)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(demo, "SPLITS", {"train": 16, "val": 4, "test": 4})
    monkeypatch.setattr(demo, "STUDY", demo.STUDY.replace("= 900", "= 2").replace("= 200", "= 2"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    sharding.download(Path("shards"), shards=1, size=3)
    manual.save_flickr8k_and_coco(tmp_path)

    def run(command):
        program, *arguments = (each.replace("http://localhost:8000/v1", url) for each in command)
        assert program == "varicap"
        assert main([*arguments, *BRIEFLY.get(arguments[0], ())]) == 0, command
        assert "--out" not in command or Path(command[command.index("--out") + 1]).stat().st_size

    with serving(Chat(judges_too)) as url:
        yield run


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_from_top_to_bottom(guide, run):
    sharding.photos(count := 20 if guide.stem == "tune" else 3)
    if guide.stem != "caption":  # which writes the table itself
        save_captions(range(count))
    blocks, names = manual.BLOCK.findall(guide.read_text()), {}
    assert blocks
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        elif language == "toml":
            Path(text.partition("\n")[0].removeprefix("# ")).write_text(text)
        else:
            assert language == "sh"
            for command in manual.commands(text):
                run(command)


def test_the_examples_of_help_run(run):
    sharding.photos(14)
    save_captions(range(14))
    Path("study.toml").write_text('dataset = "dataset"\n[runs.xe]\nwidth = 8\n')
    Path("captions.json").unlink()
    for name, (_, example) in COMMANDS.items():
        run(["varicap", name, *example.split()])
