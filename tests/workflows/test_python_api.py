"""What a notebook user would try."""

import io
import json
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import wording
from PIL import Image

import varicap
from varicap import VaricapError, VaricapWarning

REFERENCES, SETS = wording.captions(0, 12, 4), wording.captions(1, 12, 2)
FORMS = {
    "PIL": Image.open,
    "with alpha": lambda path: Image.open(path).convert("RGBA"),
    "array": lambda path: np.asarray(Image.open(path)),
    "floats": lambda path: np.asarray(Image.open(path)) / 255,
    "16 bits": lambda path: np.asarray(Image.open(path)).astype(np.uint16) * 257,
    "tensor": lambda path: torch.tensor(np.array(Image.open(path))).permute(2, 0, 1) / 255,
    "file": lambda path: io.BytesIO(path.read_bytes()),
    "bytes": Path.read_bytes,
}


@pytest.fixture(scope="module")
def model(trained):
    return varicap.load(trained)


@pytest.fixture(scope="module")
def paths(scenes):
    return sorted((scenes.parent / "scenes").glob("test-*.png"))


def texts(results):
    return [each["captions"] for each in results]


@pytest.mark.parametrize("form", FORMS)
def test_the_same_pixels_get_the_same_captions(form, model, paths):
    first, second = texts(model.caption(paths[:2], decoder="sample"))
    assert first != second and isinstance(model, varicap.LoadedModel)
    alone = model.caption(FORMS[form](paths[1]), decoder="sample")
    assert alone == [{"image": "0", "captions": second}]
    assert model.caption([paths[0], FORMS[form](paths[1])], decoder="sample") == [
        {"image": str(paths[0]), "captions": first},
        {"image": "1", "captions": second},
    ]


def test_a_stack_of_arrays_is_a_list_of_photos(model, paths):
    stack = np.stack([Image.open(path) for path in paths[:3]])
    assert texts(model.caption(stack, 2)) == texts(model.caption(paths[:3], 2))


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        (7, "not a path, a PIL image"),
        (np.zeros((9, 9, 9)), "not a path, a PIL image"),
        (np.full((9, 9, 3), -1.5), "Undo their scaling"),
        (np.full((9, 9, 3), np.nan), "Undo their scaling"),
        (io.StringIO("a"), 'Open it with "rb"'),
        (io.BytesIO(b"not a photo"), "not a JPEG"),
    ],
)
def test_what_is_no_photo_is_named_by_its_place(photo, cause, model, paths):
    with pytest.raises(VaricapError, match=f"at place 0: .*{cause}"):
        model.caption(photo)
    with pytest.warns(VaricapWarning, match=f"at place 0: .*{cause}"):
        results = model.caption([photo, Image.open(paths[0])], decoder="greedy")
    assert [each["image"] for each in results] == ["1"]


def test_sidecars_need_paths(model, paths):
    with pytest.raises(VaricapError, match="needs paths"):
        model.caption(Image.open(paths[0]), sidecars=True)


@pytest.mark.parametrize("decoder", ["sample", "select"])
def test_threads_leave_a_seeds_captions_and_torchs_own_numbers_alone(decoder, model, paths):
    state = torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        threaded = pool.map(lambda path: model.caption(path, decoder=decoder)[0], paths)
    assert list(threaded) == model.caption(paths, decoder=decoder)
    assert torch.get_rng_state().equal(state)


def test_score_takes_what_caption_returns(model, paths, tmp_path):
    source = paths[0].with_name("captions.json")
    results = model.caption(paths, 2, decoder="sample", out=tmp_path / "out.json")
    expected = varicap.score(tmp_path / "out.json", source, metrics="cider,self_cider")
    tests = [each for each in json.loads(source.read_text())["images"] if each["split"] == "test"]
    listed = [[each["raw"] for each in image["sentences"]] for image in tests]
    in_memory = model.caption(map(Image.open, paths), 2, decoder="sample")
    for pair in [
        (results, source),
        (results, listed),
        (in_memory, listed),
        (texts(results), tests),
    ]:
        assert varicap.score(*pair, metrics="cider,self_cider") == expected


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_parallel_lists_score_as_dicts_do(kind):
    singles = {image: each[0] for image, each in SETS.items()}
    for candidates in (SETS, singles):
        lists = (kind([*each.values()]) for each in (candidates, REFERENCES))
        expected = varicap.score(candidates, REFERENCES, metrics="cider", per_image=True)
        assert varicap.score(*lists, metrics="cider", per_image=True) == expected


def test_a_skipped_photo_leaves_the_others_in_their_places():
    rest = {image: SETS[image] for image in (0, 2, 5)}
    records = [{"image": str(image), "captions": each} for image, each in rest.items()]
    assert varicap.score(records, [*REFERENCES.values()], metrics="cider") == varicap.score(
        rest, REFERENCES, metrics="cider"
    )


@pytest.mark.parametrize(
    ("candidates", "references"),
    [
        (["a", "b"], [["a"], ["b"], ["c"]]),
        (["a", "b"], {0: "a", 1: "b"}),
        ({"x.jpg": "a", "y.jpg": "b"}, ["a", "b"]),
    ],
)
def test_a_list_is_never_paired_by_a_guess(candidates, references):
    with pytest.raises(VaricapError, match="another list of the same length"):
        varicap.score(candidates, references)


@pytest.mark.filterwarnings("ignore:METEOR and SPICE are defined")
def test_a_used_scorer_pickles_small_and_scores_the_same():
    scorer = varicap.Scorer(REFERENCES)
    result, rewards = scorer.score(SETS), scorer.rewards([3], SETS[3][:1])
    stored = pickle.dumps(scorer)
    assert "meteor" in result["scores"] and len(stored) < 1_000_000
    assert pickle.loads(stored).score(SETS) == result
    assert pickle.loads(stored).rewards([3], SETS[3][:1]) == rewards


def test_numpys_numbers_are_numbers(model, paths):
    options = {"decoder": "sample", "n": np.int64(2), "temperature": np.float32(0.5)}
    assert model.caption(paths[0], **options) == model.caption(
        paths[0], 2, decoder="sample", temperature=0.5
    )


def test_captioning_imports_nothing_that_trains(trained, paths):
    program = (
        "import sys; from varicap.cli.main import main; assert main() == 0;"
        "print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", program, "caption", "--model", trained, paths[0]]
    command += ["--judge", "none"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    packages = {name.split(".")[1] for name in modules if name.startswith("varicap.")}
    assert "writers" in packages and not packages & {"training", "studies"}


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
def test_the_manuals_examples_run(paths, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/reference/python.md").read_text()
    shutil.copytree(paths[0].parent, tmp_path / "varicap-demo/scenes")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["result"]["images"] == 2 and len(names["rewards"]) == 2
