"""`caption --server` against a stand-in.

python benchmarks/servers.py speed
python benchmarks/servers.py scale
"""

import json
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cyclopts import App
from measure import run
from PIL import Image

import varicap

app = App()


@contextmanager
def stand_in(seconds, *, heeds_n):
    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            time.sleep(seconds)
            count = request.get("n", 1) if heeds_n else 1
            texts = (f"a dog {request['seed'] + place} runs" for place in range(count))
            choices = [{"finish_reason": "stop", "message": {"content": each}} for each in texts]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": choices}).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@app.command
def speed(photos: int = 16):
    """What `--concurrency` gains, where a reply takes 200 ms and the server ignores `n`."""
    seconds = {}
    with stand_in(0.2, heeds_n=False) as url:
        for at_once in (16, 1, 16):  # the first warms up
            model = varicap.load("m", server=url, concurrency=at_once, judge="none")
            started = time.perf_counter()
            model.caption([Image.new("RGB", (640, 480))] * photos)
            seconds[at_once] = time.perf_counter() - started
    print(
        f"1 at once: {seconds[1]:.1f} s; 16: {seconds[16]:.1f} s; x {seconds[1] / seconds[16]:.1f}"
    )


@app.command
def scale(photos: tuple[int, ...] = (2_000, 20_000)):
    """The time and the peak memory of `caption --out`, for folders of tiny photos."""
    for count in photos:
        with stand_in(0, heeds_n=True) as url, tempfile.TemporaryDirectory() as name:
            for number in range(count):
                Image.new("RGB", (8, 8), number).save(f"{name}/{number}.png")
            out = Path(name) / "sets.jsonl"
            command = ["caption", name, "--server", url, "--model", "m", "--out", out]
            usage = run([sys.executable, "-m", "varicap", *command, "--judge=none"])
            lines = len(out.read_text().splitlines())
        print(f"{lines:,} of {count:,} photos: {usage.seconds:.1f} s, {usage.megabytes:.0f} MB")


if __name__ == "__main__":
    app()
