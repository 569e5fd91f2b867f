import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from chat import refusal
from fastapi.testclient import TestClient
from local_server import serving
from serving import ready, served, until

import varicap
from varicap.captions.readers import read_captions
from varicap.cli.main import main
from varicap.server.app import build_app
from varicap.server.guard import MAX_UPLOAD_BYTES
from varicap.server.review_folder import ReviewFolder
from varicap.server.worker import MOST_WAITING, Worker


@pytest.fixture(scope="module")
def model(trained):
    return varicap.load(trained)


def pool_of(client, photo):
    upload = {"files": {"photo": photo.read_bytes()}, "data": {"fields": "{}"}}
    return client.post("/page/pools", **upload).json()


def client_of(worker, folder=None, out=None, token=None):
    app = build_app(worker, folder and ReviewFolder(folder, out), "model", token)
    return TestClient(app, base_url="http://localhost")


@pytest.fixture
def worker(model):
    worker = Worker(lambda: model)
    until(lambda: worker.state == "ready")
    return worker


def post(client, photo, query=""):
    return client.post(f"/api/captions?{query}", files={"photo": photo.read_bytes()})


def test_health_waits_for_the_model(model, folder):
    loaded = threading.Event()
    client = client_of(Worker(lambda: loaded.wait() and model))
    assert (
        client.get("/api/health").status_code == post(client, folder / "a.png").status_code == 503
    )
    loaded.set()
    assert ready(client).get("/openapi.json").json()["paths"].keys() == {
        "/api/health",
        "/api/captions",
    }
    broken = client_of(Worker(lambda: varicap.load("nowhere")))
    until(lambda: "nowhere is not a varicap run" in broken.get("/api/health").text)


@pytest.mark.parametrize(
    "options",
    [{}, {"n": 3, "diversity": 0.9, "seed": 2}, {"diversity": "human", "style": "sentence"}],
)
def test_the_api_gives_the_commands_captions(options, worker, model, folder):
    (expected,) = model.caption(folder / "a.png", scores=True, **options)
    query = "&".join(f"{key}={value}" for key, value in options.items())
    assert (
        post(client_of(worker), folder / "a.png", query).json() | {"image": expected["image"]}
        == expected
    )


@pytest.mark.parametrize("diversity", [0, 0.4, 1])
def test_the_slider_gives_them_too(diversity, worker, model, folder):
    client = client_of(worker)
    pool = pool_of(client, folder / "a.png")
    chosen = client.post(f"/page/pools/{pool['id']}", json={"diversity": diversity}).json()[
        "captions"
    ]
    assert chosen == model.caption(folder / "a.png", diversity=diversity)[0]["captions"]
    asked = {"diversity": diversity, "kept": [chosen[0].upper(), "my own"], "refused": chosen[1:2]}
    rest = client.post(f"/page/pools/{pool['id']}", json=asked).json()["captions"]
    assert len(rest) == 3 and not {*rest} & {*chosen[:2]} and {*rest} < {*pool["captions"]}


def test_mistakes_get_their_causes(worker, folder):
    client = client_of(worker)
    for query, cause in [
        ("n=0", "n: "),
        ("diversity=much", "diversity"),
        ("divrsity=1", "divrsity"),
        ("prefix=" + "a+" * 40, "leaves no room"),
    ]:
        reply = post(client, folder / "a.png", query)
        assert reply.is_client_error and cause in reply.json()["detail"]
    (folder / "a.png").write_text("no photo")
    assert "damaged or not a JPEG" in post(client, folder / "a.png").json()["detail"]
    assert client.post("/api/captions").status_code == 422


def test_options_may_be_form_fields(worker, folder):
    client, files = client_of(worker), {"photo": (folder / "a.png").read_bytes()}
    by_form = client.post("/api/captions?seed=1", files=files, data={"n": 2})
    assert by_form.json() == post(client, folder / "a.png", "n=2&seed=1").json()
    schema = client.get("/openapi.json").json()["components"]["schemas"]
    assert schema["Refusal"]["properties"]["detail"]["type"] == "string"
    for data, cause in [({"m": 2}, "m: "), ({"n": 0}, "n: "), ({"seed": 2}, "given twice")]:
        reply = client.post("/api/captions?seed=1", files=files, data=data)
        assert reply.status_code == 422 and cause in reply.json()["detail"]


@pytest.mark.parametrize("status", [401, 503])
def test_a_failure_of_the_models_server_is_not_the_clients(status, folder, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with serving(lambda *_: refusal(status, "no", **{"retry-after-ms": 1})) as url:
        client = ready(client_of(Worker(lambda: varicap.load("m", server=url))))
        assert client.head("/api/health").status_code == 200
        assert post(client, folder / "a.png").status_code == 502


def test_servers_on_two_ports_keep_their_own_cookies(worker):
    first, second = (client_of(worker, token=token) for token in ("one", "two"))
    first.get("http://localhost:1/?token=one")
    second.cookies = first.cookies
    second.get("http://localhost:2/?token=two")
    first.cookies = second.cookies
    assert first.get("http://localhost:1/").status_code == 200


def test_a_large_file_is_written_seldom_and_at_the_end(worker, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("varicap.captions.stores.file_store._BYTES_A_SECOND", 1e-6)
    (out := tmp_path / "out.json").write_text("[]")
    release, seen = threading.Event(), []

    def submit(task, **how):
        seen.append(out.read_text())
        release.wait(60 * (len(seen) == 3))
        return Worker.submit(worker, task, **how)

    monkeypatch.setattr(worker, "submit", submit)
    with client_of(worker, folder, out) as client:
        client.post("/page/captioning", json={})
        until(lambda: len(seen) == 3)
    assert seen == ["[]"] * 3 and len(read_captions(out).images) == 2
    release.set()


def test_a_full_queue_refuses_and_everyone_else_gets_their_own(worker, model, scenes):
    photos, release = sorted(scenes.parent.glob("scenes/train-*.png"))[:20], threading.Event()
    until((worker.submit(lambda _: release.wait())).running)
    with client_of(worker) as client, ThreadPoolExecutor(20) as threads:
        replies = [threads.submit(post, client, photo) for photo in photos]
        until(lambda: sum(each.done() for each in replies) == 20 - MOST_WAITING)
        release.set()
        replies = [each.result() for each in replies]
    assert sorted(each.status_code for each in replies) == [200] * MOST_WAITING + [429] * 4
    for photo, reply in zip(photos, replies, strict=True):
        assert (
            reply.status_code == 429
            or reply.json()["captions"] == model.caption(photo)[0]["captions"]
        )


def test_other_hosts_and_origins_are_refused(worker):
    client = client_of(worker)
    for headers in (
        {"Host": "evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:81"},
    ):
        assert client.get("/api/health", headers=headers).status_code == 403
    assert client.get("/api/health", headers={"Origin": "http://localhost"}).status_code == 200


def test_a_token_and_the_upload_limit_in_a_real_process(trained):
    with served("--model", trained, env={"VARICAP_TOKEN": "open"}) as client:
        assert client.get("/").status_code == client.get("/?token=shut").status_code == 401
        assert client.get("/", headers={"Authorization": "Bearer open"}).status_code == 200
        assert client.get("/?token=open", follow_redirects=True).status_code == 200
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as early:
            head = "Host: localhost\r\nAuthorization: Bearer open\r\n"
            head += f"Content-Length: {MAX_UPLOAD_BYTES + 1}"
            early.sendall(f"POST /api/captions HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert b" 413 " in early.recv(100)
        unannounced = iter([b" " * (1 << 20)] * (1 + (MAX_UPLOAD_BYTES >> 20)))
        assert client.post("/page/adds", content=unannounced).status_code == 413
        assert main(["serve", "--port", str(client.base_url.port)]) == 2


def test_another_host_gets_a_token(monkeypatch, capsys):
    monkeypatch.delenv("VARICAP_TOKEN", raising=False)
    monkeypatch.setattr("varicap.server.guard.is_loopback", lambda _: False)
    apps = []
    monkeypatch.setattr("uvicorn.Server.run", lambda server, _: apps.append(server.config.app))
    assert main(["serve", "--port", "0", "--model", "nowhere"]) == 0
    query = capsys.readouterr().out.split()[1].rpartition("/")[2]
    assert TestClient(apps[0]).get("/").status_code == 401
    assert TestClient(apps[0]).get(f"/{query}").status_code == 200


def test_nothing_outside_the_folder_is_served(worker, folder, tmp_path):
    (tmp_path / "private").mkdir()
    (folder / "b.png").rename(tmp_path / "private/b.png")
    (tmp_path / "private/secret").write_text("secret")
    (folder / "link.png").symlink_to(tmp_path / "private/b.png")
    (folder / "linked").symlink_to(tmp_path / "private")
    (folder / "a.txt").symlink_to(tmp_path / "private/secret")
    client = client_of(worker, folder)
    first, last = client.get("/page/photos").json()
    assert (first["state"], first["captions"], last["name"][0]) == ("unreadable", [], "c")
    edit = {"captions": ["x"], "version": first["version"]}
    assert client.put(f"/page/photos/{first['id']}", json=edit).status_code == 400
    (folder / last["name"]).unlink()
    (folder / last["name"]).symlink_to(tmp_path / "private/b.png")
    assert client.get(f"/page/photos/{last['id']}/large.jpg").status_code == 400
    assert client.get("/%2e%2e/app.py").status_code == 404
    assert (tmp_path / "private/secret").read_text() == "secret"


@pytest.mark.parametrize("name", [None, "out.json", "out.jsonl", "out.csv"])
def test_the_files_of_caption_are_read_edited_and_filled(name, worker, model, folder, tmp_path):
    out = name and tmp_path / name
    model.caption(folder / "a.png", out=out, sidecars=not out, scores=bool(out))
    client = client_of(worker, folder, out)
    a, b, c = client.get("/page/photos").json()
    assert [each["state"] for each in (a, b, c)] == ["captioned", "uncaptioned", "uncaptioned"]

    def save(entry, *captions):
        return client.put(
            f"/page/photos/{entry['id']}", json={"captions": captions, "version": entry["version"]}
        )

    release = threading.Event()
    worker.submit(lambda _: release.wait())
    client.post("/page/captioning", json={})
    until(lambda: worker._thread._work_queue.qsize())  # b is on its way to the model
    assert save(b, 'my "own",\nwords', " ").json()["captions"] == ['my "own", words']
    release.set()
    until(lambda: not client.get("/page/status").json()["progress"]["running"])
    late = save(b, "from a second tab")
    assert late.status_code == 409 and late.json()["current"]["captions"] == ['my "own", words']

    expected = [each["captions"] for each in model.caption(folder)]
    expected[1] = ['my "own", words']
    assert [image.captions for image in read_captions(out or folder).images] == expected
    again = client_of(worker, folder, out).get("/page/photos").json()
    assert [each["state"] for each in again] == ["captioned", "reviewed", "captioned"]
    assert again[2]["agreement"] > 0


def test_a_photo_that_fails_does_not_stop_the_others(worker, folder):
    (folder / "a.png").write_text("no photo")
    (folder / "b.txt").mkdir()
    (folder / "b2.png").symlink_to("gone.png")
    client = client_of(worker, folder)
    client.post("/page/captioning", json={})
    until(lambda: not client.get("/page/status").json()["progress"]["running"])
    assert len(client.get("/page/status").json()["progress"]["skipped"]) == 2
    assert [each["state"] for each in client.get("/page/photos").json()][:2] == ["unreadable"] * 2
    assert [path.name[0] for path in folder.glob("*.txt") if path.is_file()] == ["c"]


def test_a_message_names_the_apis_own_parameters(worker, folder):
    detail = post(client_of(worker), folder / "a.png", "max_tokens=500").json()["detail"]
    assert detail.endswith("Lower the parameter max_tokens.")


def test_the_api_and_the_page_carry_the_verdicts(trained, folder):
    model = varicap.load(trained, judge="judging:brevity")
    (expected,) = model.caption(folder / "a.png", scores=True)
    (folder / "b.txt").write_text("a box\n")
    client = ready(client_of(Worker(lambda: model), folder))
    assert post(client, folder / "a.png").json() | {"image": expected["image"]} == expected
    pool = pool_of(client, folder / "a.png")
    assert pool["verdicts"].keys() == set(pool["captions"])

    for checking, due in [(True, 1), (False, 2), (True, 0), (False, 0)]:
        client.post("/page/captioning", json={"checking": checking})
        until(lambda: not client.get("/page/status").json()["progress"]["running"])
        assert client.get("/page/status").json()["progress"]["total"] == due
    review = ReviewFolder(folder, None)
    first, second, _ = map(review.entry, review.scan())
    assert first["captions"] == expected["captions"]
    assert [each[0] for each in first["verdicts"].values()] == expected["truth"]
    assert second["verdicts"] == {"a box": [0.5, ["box"]]}
    (folder / "b.txt").write_text("a ball\n")
    assert review.entry(second["id"])["verdicts"] == {}
