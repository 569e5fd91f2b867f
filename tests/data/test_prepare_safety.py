"""`prepare` loses nothing to a kill, a full disk, a second process or a careless --out."""

import signal
import subprocess
import sys

import pytest
from PIL import Image

from varicap import VaricapError
from varicap.core.ownership import locked
from varicap.datasets.dataset import Dataset

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")

# The real command, except that it checkpoints after every batch and meets `fate` on the way.
COMMAND = """
import itertools, os, resource, signal, sys
from varicap.cli.main import main
from varicap.datasets import store
from varicap.datasets.prepare import writing

def signal_at(owner, name, call, number):
    original, calls = getattr(owner, name), itertools.count(1)
    def wrapped(*args, **kwargs):
        result = original(*args, **kwargs)
        if next(calls) == call:
            os.kill(os.getpid(), number)
        return result
    setattr(owner, name, wrapped)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
store.CHECKPOINT_SECONDS = 0
{fate}
sys.exit(main(sys.argv[1:]))
"""
KILLED_WHILE_ENCODING = "signal_at(store.StoreWriter, 'append', 23, 9)"


def run_into(fate, arguments):
    command = [sys.executable, "-c", COMMAND.format(fate=fate), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@posix
@pytest.mark.parametrize(
    ("fate", "status", "kept"),
    [
        ("signal_at(store.StoreWriter, 'append', 3, 9)", -9, None),
        (KILLED_WHILE_ENCODING, -9, 16),
        ("signal_at(writing, 'write_json', 3, 9)", -9, 40),  # even the manifest is written
        (f"signal_at(store.StoreWriter, 'append', 35, {signal.SIGINT:d})", 130, 32),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))", 2, 16),
    ],
)
def test_an_interrupted_dataset_is_refused_and_then_resumed(
    album, tmp_path, capsys, fate, status, kept
):
    result = run_into(fate, album.arguments())
    assert (result.returncode, "Traceback" in result.stderr) == (status, False)
    with pytest.raises(VaricapError, match="unfinished"):
        Dataset.open(album.out)
    resumed = album.prepare()
    notices = capsys.readouterr().err
    assert f"Resuming: {kept} of 40" in notices if kept else "Resuming" not in notices
    assert resumed.fingerprint == album.prepare(out=tmp_path / "whole").fingerprint


@posix
def test_encoding_starts_again_when_a_photo_has_changed(album):
    assert run_into(KILLED_WHILE_ENCODING, album.arguments()).returncode == -9
    Image.new("RGB", (8, 8), "white").save(album.photos / "p0.png")
    assert album.prepare().features[0][0].min() == 1


def test_a_dataset_is_replaced_only_when_asked_and_after_the_checks(album):
    old = album.prepare()
    rows = old.features[39][0].copy()
    with pytest.raises(VaricapError, match="overwrite=True"):
        album.prepare()
    with pytest.raises(VaricapError, match="None of the 40"):
        album.prepare(images=album.features, overwrite=True)
    assert Dataset.open(album.out).fingerprint == old.fingerprint
    new = album.prepare(grid=2, overwrite=True)
    assert list((album.out / "features").iterdir()) == [new.features.path]
    assert (old.features[39][0] == rows).all()  # a run that has it open is not disturbed


def test_a_folder_of_other_files_is_never_written_to(album, tmp_path):
    with pytest.raises(VaricapError, match="holds files"):
        album.prepare(out=tmp_path, overwrite=True)
    (tmp_path / "dataset.json").write_text('{"images": []}')  # Karpathy's name for his splits
    with pytest.raises(VaricapError, match="holds files"):
        album.prepare(out=tmp_path, overwrite=True)


def test_two_writers_cannot_share_a_folder(album):
    with locked(album.out), pytest.raises(VaricapError, match="Another process"):
        album.prepare()
