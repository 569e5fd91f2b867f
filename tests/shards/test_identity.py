"""Which sample a row is of, and when it is done, with a pipeline that needs no model."""

from pathlib import Path

import datasets
import pytest
from sharding import photos, picture, rows, write_tar

from varicap import VaricapError
from varicap.core.errors import ItemError, ServerItemError
from varicap.jobs.job import JobFingerprint, Work
from varicap.jobs.options import JobOptions
from varicap.jobs.run import run_job
from varicap.photos.sources import find_sources
from varicap.text.caption import Caption

pytestmark = pytest.mark.filterwarnings("default::varicap.VaricapWarning")


class Echo:
    """A job whose caption is its sample's key. It notes its work, and fails where it is told to."""

    def __init__(self):
        self.did, self.errors = [], {}

    def __call__(self, *sources, model="echo", **options):
        self.did = []
        work = Work(self.results, lambda: JobFingerprint(model, "", {}), scores=False)
        options = JobOptions(**{"out": "out.parquet"} | options)
        return run_job(lambda: work, find_sources(list(sources)), options, task="Echoing")

    def results(self, drafts):
        for draft in drafts:
            self.did.append(draft.key)
            draft.chosen, draft.error = [Caption(draft.key, ())], self.errors.get(draft.key)
            yield draft


@pytest.fixture
def echo():
    return Echo()


def shard(path, keys, seed=""):
    write_tar(Path(path), [{"__key__": key, "jpg": picture(seed + key)} for key in keys])


def samples():
    return sorted(f"{Path(r['shard']).parent.name}:{r['image']}" for r in rows("out.parquet"))


def test_a_rerun_is_advised_and_made_only_for_what_it_can_mend(echo):
    shard("data/0.tar", "abc")
    echo.errors = {"a": ItemError("It is torn."), "b": ServerItemError("It timed out.")}
    with pytest.warns(match="2 photos failed.*same command again"):
        echo("data")
    echo.errors = {}
    for due in (["b"], []):
        with pytest.warns(match=r"1 photo failed.*It is torn\.$"):
            assert echo("data").skipped == 1 and echo.did == due
    assert echo("data", retry_failed=True).skipped == 0 and echo.did == ["a"]


def test_an_empty_shard_is_done_and_a_damaged_one_asks_for_no_rerun(echo, capsys):
    shard("data/0.tar", "a")
    shard("data/1.tar", "")
    assert echo("data")[1:] == (1, 0) and "1 shard holds no samples" in capsys.readouterr().err
    assert len(datasets.load_dataset("out.parquet", split="train", cache_dir="cache")) == 1
    Path("data/1.tar").write_bytes(b"<html>")
    with pytest.warns() as warned:
        assert echo("data").skipped == 1
    assert not any("same command" in str(each.message) for each in warned)


@pytest.mark.parametrize("shares", [[None], ["1/2", "0/2"]])
def test_shards_keep_their_parts_as_the_folder_is_rearranged(shares, echo):
    def did():
        return sorted(key for share in shares for key in echo("data", shard=share) and echo.did)

    shard("data/deep/0.tar", "ab")
    assert did() == ["a", "b"]
    shard("data/0.tar", "c")  # whose usual name is taken
    assert did() == ["c"] and samples() == ["data:c", "deep:a", "deep:b"]
    Path("data/old").mkdir()
    Path("data/0.tar").rename("data/old/renamed.tar")
    Path("data/deep").rename("data/grown")
    shard("data/grown/0.tar", "abdefghi")
    shard("data/deep/1.tar", "z")
    assert did() == [*"defghiz"]
    assert samples() == ["deep:z", *(f"grown:{key}" for key in "abdefghi"), "old:c"]


def test_a_dataset_that_begins_as_another_replaces_none_of_its_rows(echo):
    for name in ("cats", "dogs"):
        same = {"__key__": "0", "jpg": picture("not found")}
        write_tar(Path(name, "0.tar"), [same, {"__key__": "1", "jpg": picture(name)}])
        echo(name)
    assert samples() == ["cats:0", "cats:1", "dogs:0", "dogs:1"]
    assert echo("cats", "dogs").finished == 4 and not echo.did


def test_a_photo_has_one_row_however_its_path_is_spelled(echo, monkeypatch, tmp_path):
    photos(20)
    out = {"out": tmp_path / "out.parquet"}
    echo("photos", **out)
    before = rows(out["out"])
    Path("link").symlink_to("photos")
    echo("link", Path("photos").resolve(), **out)
    assert not echo.did
    monkeypatch.chdir("photos")
    echo(".", **out)
    assert not echo.did and rows(out["out"]) == before
    Path("photos").mkdir()
    Path("photos/0.jpg").write_bytes(picture("another"))
    echo("photos", **out)
    assert len(rows(out["out"])) == 21


def test_one_changed_byte_in_a_part_is_noticed(echo):
    shard("data/0.tar", ["first"])
    shard("more/1.tar", ["second"])
    echo("data", "more")
    good, part = rows("out.parquet"), Path("out.parquet/data-0.parquet")
    part.write_bytes(part.read_bytes().replace(b"first", b"worst"))
    with pytest.warns(match="data-0.parquet is damaged"):
        assert echo("more").skipped == 1
    assert echo("data", "more").skipped == 0 and rows("out.parquet") == good


def test_datasets_takes_no_part_for_a_split(echo):
    names = ["coco_train", "val2017", "x.test", "metadata", "laion"]
    for name in names:
        shard(f"data/{name}.tar", "a", seed=name)
    echo("data")
    assert len(datasets.load_dataset("out.parquet", split="train", cache_dir="cache")) == len(names)


def test_jobs_on_two_datasets_at_once_keep_their_rows(echo):
    shard("cats/0.tar", "a", seed="cats")
    shard("dogs/0.tar", "a", seed="dogs")
    honest = echo.results
    echo.results = lambda drafts: Echo()("dogs") and honest(drafts)
    echo("cats")
    assert samples() == ["cats:a", "dogs:a"]
    assert (again := Echo())("cats", "dogs").finished == 2 and not again.did


def test_a_job_stops_once_another_has_claimed_its_folder(echo):
    shard("data/0.tar", "a")
    honest = echo.results
    echo.results = lambda drafts: Echo()("data", model="rival") and honest(drafts)
    with pytest.raises(VaricapError, match="other settings has taken"):
        echo("data")


@pytest.mark.parametrize("out", ["out.parquet", "photos/out.json", None])
def test_what_a_killed_write_left_is_removed(out, caption):
    photos(1)
    options = {"out": out, "sidecars": not out, "overwrite": True}
    caption("photos", **options)
    left = Path("out.parquet" if out == "out.parquet" else "photos", ".varicap-0123.partial")
    left.write_text("half")
    caption("photos", **options)
    assert not left.exists()


def test_a_photo_is_read_once_for_its_digest_and_its_pixels(echo):
    def results(drafts):
        for draft in drafts:
            Path(draft.key).unlink()
            draft.chosen = [Caption(str(draft.read_photo().size), ())]
            yield draft

    photos(1)
    echo.results = results
    assert echo("photos", out="out.json").results[0]["captions"] == ["(48, 48)"]
