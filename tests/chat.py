"""A stand-in for a chat server, for `local_server.serving`."""

import base64
import io
import json
import random

from PIL import Image

JSON = {"Content-Type": "application/json"}


def choice(text, finish="stop", **message):
    return {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text, **message},
    }


def refusal(status, message, **headers):
    return status, JSON | headers, json.dumps({"error": {"message": message}}).encode()


def picture(request):
    address = request["messages"][0]["content"][0]["image_url"]["url"]
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))


class Chat:
    """Its captions name the photo's height. `quirk` may answer instead, or change the request."""

    def __init__(self, quirk=lambda _: None):
        self.quirk, self.answered, self.keys = quirk, [], set()

    def __call__(self, http, body):
        request = json.loads(body)
        self.keys.add(http.headers["Authorization"])
        if http.path != "/v1/chat/completions":
            return refusal(404, "no such route")
        if isinstance(other := self.quirk(request), tuple):
            return other
        chance, height = random.Random(request.get("seed")), picture(request).height
        words = ["red", "big", "old", "flat", "dark", "plain", "wide", "soft"]
        texts = (
            f"a {' '.join(chance.sample(words, 3))} box {height}"
            for _ in range(request.get("n", 1))
        )
        self.answered.append(request)
        reply = {
            "choices": other or list(map(choice, texts)),
            "usage": {"prompt_tokens": 100, "completion_tokens": 7},
        }
        return 200, JSON, json.dumps(reply).encode()
