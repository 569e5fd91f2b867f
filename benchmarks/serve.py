"""`varicap serve`: its speed in Chromium and over HTTP, a crowd of clients, and being killed.

python benchmarks/serve.py speed RUN PHOTOS     # PHOTOS is copied, so it gets no captions
python benchmarks/serve.py crowd RUN PHOTOS
python benchmarks/serve.py kill RUN PHOTOS
"""

import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from cyclopts import App
from measure import median_seconds
from selenium import webdriver

import varicap
from varicap.photos.decoding import photos_under

app = App()
SLIDE = """
const [value, done] = arguments, slider = document.querySelector("#try [name=diversity]");
const started = performance.now();
new MutationObserver((_, observer) => {
  observer.disconnect();
  requestAnimationFrame(() => done(performance.now() - started));
}).observe(document.querySelector("#try .note"), {attributes: true});  // even if the set stays
slider.value = value;
slider.dispatchEvent(new Event("input"));
"""
SEARCH = """
const [text, done] = arguments, started = performance.now();
const box = document.querySelector("#search");
box.value = text;
box.dispatchEvent(new Event("input"));
requestAnimationFrame(() => done(performance.now() - started));
"""
THUMBNAILS = "return [...document.querySelectorAll('#grid img')].filter(e => e.naturalWidth).length"


def until(condition):
    while not condition():
        time.sleep(0.01)


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "varicap", "serve", *map(str, arguments), "--port", "0"]
    command.append("--judge=none")  # its time would hide the server's own
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            with httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
                yield client, process
        finally:
            process.kill()


@contextmanager
def copied(photos, most=None):
    with tempfile.TemporaryDirectory() as folder:
        yield (
            Path(folder),
            [Path(shutil.copy(photos / name, folder)) for name in photos_under(photos)[:most]],
        )


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "headless",
        "disable-gpu",
        "disable-background-networking",
        "window-size=1400,900",
    ):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def post(client, photo):
    return client.post("/api/captions", files={"photo": photo.read_bytes()})


def report(what, times):
    print(f"{what}: median {statistics.median(times):.0f} ms, at most {max(times):.0f}")


@app.command
def speed(model: str, photos: Path, repeats: int = 7):
    with (
        copied(photos) as (folder, paths),
        chromium() as browser,
        served(folder, "--model", model) as (client, _),
    ):
        for state in ("while the model loads", "once it is ready"):
            started = time.perf_counter()
            browser.get(str(client.base_url))
            until(lambda: browser.execute_script(THUMBNAILS) >= 12)
            print(
                f"12 of {len(paths):,} thumbnails, {state}: {time.perf_counter() - started:.2f} s"
            )
            until(lambda: client.get("/api/health").is_success)

        browser.find_element("css selector", "a[href='#try']").click()
        browser.find_element("id", "file").send_keys(str(paths[0]))
        until(lambda: browser.find_elements("css selector", "#try textarea"))
        report("slider", [browser.execute_async_script(SLIDE, n / 25) for n in range(26)])

        browser.get("about:blank")
        loaded = varicap.load(model, judge="none")
        works = {"http": lambda: post(client, paths[0]), "python": lambda: loaded.caption(paths[0])}
        seconds = median_seconds(works, repeats)
        print(f"a warm request: {seconds}, x {seconds['http'] / seconds['python']:.2f}")

        client.post("/page/captioning", json={})
        browser.get(str(client.base_url))
        until(lambda: browser.execute_script(THUMBNAILS))
        report(
            "search, while captioning",
            [browser.execute_async_script(SEARCH, t) for t in "0123456789"],
        )
        edits = [
            client.put(
                f"/page/photos/{each['id']}", json={"captions": ["x"], "version": each["version"]}
            )
            for each in client.get("/page/photos").json()[-20:]
        ]
        report("saving, while captioning", [1000 * each.elapsed.total_seconds() for each in edits])


@app.command
def crowd(model: str, photos: Path, rounds: int = 5):
    paths = [photos / name for name in photos_under(photos)[:20]]
    expected = [each["captions"] for each in varicap.load(model, judge="none").caption(paths)]
    with served("--model", model) as (client, process), ThreadPoolExecutor(20) as threads:
        until(lambda: client.get("/api/health").is_success)
        for _ in range(rounds):
            replies = threads.map(lambda photo: post(client, photo), paths)
            outcomes = Counter(
                ("own" if reply.json()["captions"] == own else "WRONG")
                if reply.is_success
                else reply.status_code
                for reply, own in zip(replies, expected, strict=True)
            )
            print(dict(outcomes), f"{psutil.Process(process.pid).memory_info().rss / 1e6:.0f} MB")


@app.command
def kill(model: str, photos: Path, times: int = 20):
    chance, saved, sent, lost = random.Random(0), {}, {}, 0

    def edit(client):
        with suppress(httpx.TransportError):
            entries = client.get("/page/photos").json()
            while True:
                entry = client.get(f"/page/photos/{chance.choice(entries[:40])['id']}").json()
                captions = sent[entry["name"]] = [f"edit {chance.random()} " * 50] * 3
                asked = {"captions": captions, "version": entry["version"]}
                if (reply := client.put(f"/page/photos/{entry['id']}", json=asked)).is_success:
                    saved[entry["name"]] = reply.json()["captions"]

    with copied(photos, 500) as (folder, _):
        for _ in range(times):
            with served(folder, "--model", model) as (client, process):
                until(lambda client=client: client.get("/api/health").is_success)
                client.post("/page/captioning", json={})
                (editor := threading.Thread(target=edit, args=(client,))).start()
                time.sleep(chance.uniform(1, 3))
                process.kill()
                editor.join()
            for name, captions in saved.items():
                lines = (folder / name).with_suffix(".txt").read_text().splitlines()
                # An edit that was on its way may have been written, though never confirmed.
                lost += lines not in (captions, [each.strip() for each in sent[name]])
                saved[name] = lines
        texts = [path.read_text() for path in folder.glob("*.txt")]
        damaged = sum(not text.endswith("\n") or text.count("\n") not in (3, 5) for text in texts)
        print(
            f"{times} kills, {len(saved)} photos edited, {len(texts)} files: {lost} lost, "
            f"{damaged} damaged"
        )


if __name__ == "__main__":
    app()
