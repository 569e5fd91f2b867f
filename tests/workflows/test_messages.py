"""What holds for every message, and for every damaged file that varicap stored."""

import ast
import copy
import json
import re
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import varicap
from varicap.cli.main import COMMANDS, as_flag, main
from varicap.core.errors import spelling_options, worded
from varicap.core.progress import progress
from varicap.models.scratch.transformer import Transformer
from varicap.server.api import as_parameter
from varicap.studies.study_file import as_toml_key

STORED = Path(__file__).parents[1] / "stored/v1"
pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")


def messages():
    """The cause and the remedies of each error and warning, as far as they are written out."""
    for path in Path(varicap.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            name = getattr(getattr(node, "func", None), "id", "")
            if name.endswith("Error") or name in ("warn", "worded"):
                pieces = (getattr(each, "values", [each]) for each in node.args)
                yield [
                    "".join(str(p.value) for p in each if isinstance(p, ast.Constant))
                    for each in pieces
                ]


def test_only_remedies_name_options_and_some_command_has_each():
    found = list(filter(None, messages()))
    named = {name for _, *remedies in found for name in re.findall(r"{(\w+)", " ".join(remedies))}
    assert len(named) > 30
    assert [name for name in named if not any(as_flag(c, name, "") for c in COMMANDS)] == []
    outside_code = (re.sub("`.*?`", "", text) for each in found for text in each)
    assert [text for text in outside_code if re.search(r"(^| )--?[a-z]", text)] == []


@pytest.mark.parametrize(
    ("spelling", "advice"),
    [
        (partial(as_flag, "caption"), " Pass -n 1, or raise --max-tokens, or use --overwrite."),
        (partial(as_flag, "select"), " Pass -n 1, or use --overwrite."),
        (partial(as_flag, "serve"), ""),
        (None, " Pass n=1, or raise `max_tokens`, or use overwrite=True."),
        (as_parameter, " Pass n=1, or raise the parameter max_tokens."),
        (as_toml_key, " Pass n = 1, or raise max_tokens."),
    ],
)
def test_each_interface_spells_the_options_that_it_has(spelling, advice):
    with spelling_options(*filter(None, [spelling])):
        text = worded(
            "'{n} --x' is bad.", "pass {n:1}", "raise {max_tokens}", "use {overwrite:True}"
        )
    assert text == f"'{{n}} --x' is bad.{advice}"


def test_the_command_fits_its_messages(tmp_path, capsys):
    (tmp_path / "c.csv").write_text("bild,satz\na.jpg,x")
    main(
        [
            "report",
            f"{tmp_path}/c.csv",
            "--dataset",
            f"{STORED}/dataset",
            "--out",
            f"{tmp_path}/r.html",
        ]
    )
    assert capsys.readouterr().err.endswith("Rename one to 'image'.\n")


def test_running_out_of_memory_says_how_to_use_less(trained, monkeypatch, capsys):
    rows, honest = [], Transformer.step

    def step(model, state, inputs, noise):
        rows.append(len(inputs))
        if len(inputs) > 20:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return honest(model, state, inputs, noise)

    monkeypatch.setattr(Transformer, "step", step)
    for decoder in ("sample", "select"):
        command = ["evaluate", str(trained), "--metrics", "cider", "--decoder", decoder]
        monkeypatch.delenv("VARICAP_DECODING_ROWS", raising=False)
        assert main(command) == 2 and "VARICAP_DECODING_ROWS" in capsys.readouterr().err
        monkeypatch.setenv("VARICAP_DECODING_ROWS", "20")
        assert main([*command, "--max-images", "6"]) == 0


def damaged(value):
    """Each way of deleting one part of `value`, or of giving it another type."""
    yield from (None, "x", [{}])
    keys = (
        list(value) if isinstance(value, dict) else [0] if isinstance(value, list) and value else []
    )
    for key in keys[:1] if "seed" in keys or "bleu_1" in keys or "dropout" in keys else keys:
        without = copy.copy(value)
        del without[key]
        yield without
        for part in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


CAPTION = "caption scenes/test-0000.png --model transformer --diversity human --stand-ins 320"
EVALUATE = "evaluate transformer --dataset dataset --metrics cider --protocol same-captions"


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("transformer/run.json", EVALUATE),
        ("transformer/calibrations.json", CAPTION),
        ("transformer/vocabulary.json", EVALUATE),
        ("dataset/dataset.json", EVALUATE),
        ("dataset/images.json", EVALUATE),
        ("dataset/features/*/store.json", EVALUATE),
        ("dataset/captions.jsonl", f"{EVALUATE} --split train"),
        (
            "dataset/words.jsonl",
            "train dataset --out new --overwrite --width 8 --max-steps 1 --calibration-images 0",
        ),
        ("transformer/log.jsonl", "train dataset --out transformer --resume"),
    ],
)
def test_no_edit_of_a_stored_file_gives_a_traceback(pattern, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "v1"))
    (path,) = Path().glob(pattern)
    first, *rest = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
    statuses = set()
    for value in damaged(json.loads(first)):
        path.write_text("\n".join([json.dumps(value), *rest, ""]))
        statuses.add(main(command.split()))
    assert 2 in statuses and statuses <= {0, 2}


def test_the_time_left_is_not_shortened_by_work_that_a_resumed_job_finds_done(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr("varicap.core.progress.time", clock)
    seconds = 0
    with progress("Captioning", 1000) as advance:
        advance(900)
        for _ in range(10):
            seconds += 6
            advance()
    lines = ["Captioning 905/1000", "Captioning 910/1000 0:09:00 left"]
    assert capsys.readouterr().err.splitlines() == lines
