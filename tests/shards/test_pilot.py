import re
from pathlib import Path

import pytest
from chat import Chat
from local_server import serving
from pyarrow import parquet
from sharding import captions, download, photos, picture, write_tar

import varicap
from varicap.captions.readers.detect import read_captions
from varicap.photos.tar import TarShard

pytestmark = pytest.mark.filterwarnings("default::varicap.VaricapWarning")
DATA = Path("data")


def content(out):
    tars = [path.read_bytes() for path in sorted(Path(out).glob("*.tar"))]
    return tars, [(each.id, each.captions) for each in read_captions(out).images]


@pytest.mark.parametrize("source", ["data", "photos"])
@pytest.mark.parametrize("ending", [".parquet", ".tar", ".json"])
def test_the_whole_job_goes_on_from_its_pilot(source, ending, command, written):
    download(DATA, 3, 6)
    photos(18)
    command(source, "--out", whole := f"whole{ending}")
    everything = written[:]
    written.clear()
    status, said = command(source, *(out := ("--out", f"out{ending}")), "--max-images", "5")
    assert status == 0 and len(written) == len(read_captions(out[1]).images) == 5
    assert sorted(written) != sorted(everything[:5])
    assert re.fullmatch(
        r"The whole job has 18 photos. At this pace, one process would take 0:\d\d:\d\d for them.",
        said.splitlines()[-1],
    )
    assert "no work left" in command(source, *out, "--max-images", "5")[1]
    assert command(source, *out, "--max-images", "8")[0] == 0 and len(written) == 8
    assert command(source, *out)[0] == 0
    assert sorted(written) == sorted(everything) and content(out[1]) == content(whole)
    assert not list(Path().glob("*.unfinished"))


def test_a_pilot_takes_nothing_from_a_finished_job(command, written):
    download(DATA, 2, 4)
    command("data", *(out := ("--out", "out.tar")))
    sizes = {path: path.stat().st_size for path in Path("out.tar").glob("*.tar")}
    command("data", *out, "--max-images", "2")
    assert len(read_captions("out.tar").images) == len(written) == 8
    assert {path: path.stat().st_size for path in sizes} == sizes


@pytest.mark.parametrize("source", ["data", "photos"])
def test_a_pilot_leaves_the_rows_of_other_photos_that_failed(source, command):
    write_tar(DATA / "0.tar", [{"__key__": f"{at}", "jpg": b"no photo"} for at in range(6)])
    write_tar(DATA / "1.tar", [{"__key__": "good", "jpg": picture(0)}])
    photos(1)
    for number in range(1, 6):
        Path(f"photos/{number}.jpg").write_bytes(b"no photo")
    command(source)
    before = parquet.read_table("out.parquet").sort_by("image")
    command(source, "--max-images", "2")
    assert parquet.read_table("out.parquet").sort_by("image") == before


def test_a_pilots_file_that_someone_changed_is_not_replaced_unasked(command):
    photos(3)
    command("photos", "--out", "out.json", "--max-images", "1")
    Path("out.json").write_text("[]")
    status, said = command("photos", "--out", "out.json")
    assert status == 2 and "already exists" in said


def test_a_pilot_reads_few_of_many_shards_and_shares_divide_it(command, monkeypatch):
    download(DATA, 40, 2)
    opened, read = set(), TarShard.samples
    monkeypatch.setattr(TarShard, "samples", lambda s, **o: opened.add(s.source) or read(s, **o))
    said = command("data", "--max-images", "10")[1]
    assert len(opened) == 16 and "about 80 photos" in said
    assert len({key[:5] for key in captions("out.parquet")}) > 5
    for share in ("0/2", "1/2"):
        command("data", "--max-images", "10", "--out", "shares.parquet", "--shard", share)
    assert captions("shares.parquet") == captions("out.parquet")


@pytest.mark.parametrize("out", [None, "out.parquet"])
def test_a_pilot_projects_a_servers_requests(out, capsys, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    photos(12)
    with serving(chat := Chat()) as url:
        model = varicap.load("m", server=url, judge="none")
        model.caption("photos/0.jpg")
        each = len(chat.answered)
        model.caption("photos", max_images=3, out=out)
    assert f"and {12 * each} requests for them." in capsys.readouterr().err.splitlines()[-1]
