"""`caption --server` against a stand-in that takes 200 ms a reply and ignores `n`.

python benchmarks/servers.py
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cyclopts import App
from PIL import Image

import varicap


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(0.2)
        choice = {"finish_reason": "stop", "message": {"content": f"a dog {request['seed']} runs"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main(photos: int = 16):
    with Server(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        seconds = {}
        for at_once in (16, 1, 16):  # the first warms up
            model = varicap.load(
                "m", server=f"http://127.0.0.1:{server.server_port}", concurrency=at_once
            )
            started = time.perf_counter()
            model.caption([Image.new("RGB", (640, 480))] * photos)
            seconds[at_once] = time.perf_counter() - started
    print(
        f"1 at once: {seconds[1]:.1f} s; 16: {seconds[16]:.1f} s; x {seconds[1] / seconds[16]:.1f}"
    )


if __name__ == "__main__":
    App(default_command=main)()
