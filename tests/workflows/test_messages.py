"""What holds for every message, and for every damaged file that varicap stored."""

import ast
import copy
import json
import shutil
from pathlib import Path

import pytest
import torch

import varicap
from varicap.cli.advice import fitted, flags_in
from varicap.cli.main import COMMANDS, flags_of, main
from varicap.models.scratch.transformer import Transformer
from varicap.studies.study_file import SETTINGS

STORED = Path(__file__).parents[1] / "stored/v1"
pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")


def texts_with_flags():
    for path in Path(varicap.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        parts = {
            id(part) for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values
        }
        for node in nodes:
            if isinstance(node, ast.JoinedStr | ast.Constant) and id(node) not in parts:
                pieces = getattr(node, "values", [node])
                text = "".join(str(p.value) if isinstance(p, ast.Constant) else "_" for p in pieces)
                if flags_in(text) and " " in text and not text.startswith("`"):
                    yield text


def test_no_message_advises_a_flag_that_the_command_lacks():
    flags, texts = {verb: flags_of(verb) for verb in COMMANDS}, list(texts_with_flags())
    assert len(texts) > 50
    assert {flag for text in texts for flag in flags_in(text)} <= {"--version"}.union(
        *flags.values()
    )
    for verb, own in flags.items():
        for text in texts:
            shown = fitted(text, own, SETTINGS if verb == "study" else ())
            assert shown and set(flags_in(shown)) <= own, (verb, text)
            assert shown == text or not set(flags_in(text)) <= own


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Only one image. Score more, or name a --corpus.", "Only one image. Score more."),
        ("Saved. Add --resume to continue.", "Saved."),
        ("Too few. Raise --top-k.", "Too few. Raise top_k."),
        (
            "Bad '--corpus'. Run `varicap prepare --strict`.",
            "Bad '--corpus'. Run `varicap prepare --strict`.",
        ),
    ],
)
def test_advice_is_fitted_to_the_command(message, expected):
    assert fitted(message, ["--out"], ["top_k"]) == expected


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
