import datasets
import pytest

import varicap
from varicap.cli.main import main
from varicap.pipeline.stages.writing import Write

QUICK = {"n": 2, "pool": 8}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


@pytest.fixture
def caption(trained):
    """`LoadedModel.caption`."""
    model = varicap.load(trained)
    return lambda *args, **options: model.caption(*args, **QUICK | options)


@pytest.fixture
def flags(trained):
    return ["--model", str(trained), "--judge", "none", "-n", "2", "--pool", "8"]


@pytest.fixture
def command(flags, capsys):
    """`varicap caption` to out.parquet. Gives the status and standard error."""

    def run(*arguments):
        out = [] if "--out" in arguments else ["--out", "out.parquet"]
        return main(["caption", *arguments, *flags, *out]), capsys.readouterr().err

    return run


@pytest.fixture
def written(monkeypatch):
    """The keys that the model has captioned."""
    keys, write = [], Write.__call__

    def noting(self, drafts):
        write(self, drafts)
        keys.extend(each.key for each in drafts)

    monkeypatch.setattr(Write, "__call__", noting)
    return keys
