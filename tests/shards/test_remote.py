from pathlib import Path

import fsspec
import pyarrow as pa
import pytest
from local_server import serving
from moto.server import ThreadedMotoServer
from pyarrow import parquet
from sharding import captions, download, picture, rows

pytestmark = pytest.mark.filterwarnings("default::varicap.VaricapWarning")


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    system = fsspec.filesystem("s3")
    yield system
    system.clear_instance_cache()
    server.stop()


def test_from_s3_to_s3(s3, command, written):
    download(Path("data"), 2, 2)
    columns = {"key": ["a", "b"], "jpg": [picture("a"), picture("b")]}
    parquet.write_table(pa.table(columns), "data/more.parquet")
    command("data")
    s3.mkdir("bucket")
    s3.put("data", "bucket/data", recursive=True)
    out = ["--out", "s3://bucket/data/out.parquet"]
    for source in ("s3://bucket/data/*.tar", "s3://bucket/data/more.parquet", "s3://bucket/data"):
        assert command(source, *out)[0] == 0
    assert written[:6] == written[6:]
    stored = parquet.read_table(out[1][5:], filesystem=s3).to_pylist()
    assert stored == [
        row | {"shard": f"s3://bucket/data/{Path(row['shard']).name}"}
        for row in rows("out.parquet")
    ]
    status, said = command("s3://bucket/nothing/*.tar")
    assert status == 2 and "no .tar or .parquet file" in said
    status, said = command("data", "--out", "s3://bukcet/out.parquet")
    assert status == 2 and "no such bucket" in said and s3.ls("", refresh=True) == ["bucket"]


def test_tars_go_to_s3(s3, command, written):
    download(Path("data"), 1, 2)
    s3.mkdir("tars")
    for out in ("out.tar", "s3://tars/out.tar", "s3://tars/out.tar"):
        assert command("data", "--out", out)[0] == 0
    assert s3.cat("tars/out.tar/00000.tar") == Path("out.tar/00000.tar").read_bytes()
    assert len(written) == 4


def test_a_read_that_fails_for_good_loses_nothing_else(command, written, monkeypatch):
    monkeypatch.setattr("varicap.photos.tar._BYTES_A_REQUEST", 1024)
    keys, broken = download(Path("data"), 2, 8), ["/data/00000.tar"]

    def answer(request, _):
        path = request.path.partition("?")[0]
        content = Path(path[1:]).read_bytes()
        if not (wanted := request.headers["Range"]):
            return 200, {}, content
        start, end = map(int, wanted.removeprefix("bytes=").split("-"))
        if path in broken and start > len(content) / 2:
            return 500, {}, b""
        return 206, {"Content-Range": f"bytes {start}-{end}/*"}, content[start : end + 1]

    with serving(answer) as address:
        shards = [f"{address}/data/0000{n}.tar?signature=secret" for n in range(2)]
        status, said = command(*shards)
        assert status == 1 and f"Cannot read {address}/data/00000.tar (500" in said
        assert list(captions("out.parquet")) == keys[8:] and len(written) > 8
        broken.clear()
        assert command(*shards)[0] == 0
    assert sorted(written) == list(captions("out.parquet")) == keys
    stored = b"".join(path.read_bytes() for path in Path("out.parquet").iterdir())
    assert "secret" not in said and b"secret" not in stored
