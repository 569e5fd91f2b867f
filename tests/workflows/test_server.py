"""`caption --server`, against a stand-in that misbehaves as real servers do."""

import json
import signal
import threading
import time
from functools import partial

import pytest
import runs
import sharding
from chat import JSON, Chat, choice, picture, refusal
from local_server import serving
from PIL import Image

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.chat.server import ChatServer
from varicap.cli.main import main

KEY = "sk-very-secret"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.delenv("VARICAP_API_KEY", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "photos").mkdir()
    for height in range(10, 14):
        Image.new("RGB", (20, height)).save(tmp_path / f"photos/{height}.png")
    return tmp_path / "photos"


def caption(chat, photos, concurrency=8, **options):
    with serving(chat) as url:
        return varicap.load("m", server=url, concurrency=concurrency).caption(photos, **options)


QUIRKS = {
    "none": lambda _: None,
    "ignores n": lambda r: r.update(n=1),
    "caps n": lambda r: r.update(n=min(r.get("n", 1), 5)),
    "refuses a large n": lambda r: r.get("n", 1) > 8 and refusal(400, "n must be at most 8"),
    "refuses any n": lambda r: (
        "n" in r and refusal(500, "Only one completion choice is allowed", **{"retry-after-ms": 1})
    ),
    "refuses logprobs": lambda r: "logprobs" in r and refusal(400, "logprobs is not supported"),
    "refuses with no reason": lambda r: {"n", "seed"} & r.keys() and refusal(422, "Bad fields"),
    "forbids logprobs": lambda r: "logprobs" in r and refusal(403, "Not allowed: logprobs"),
    "knows only its own fields": lambda r: (
        (odd := {"top_k", "min_p", "chat_template_kwargs"} & r.keys())
        and refusal(422, f"Unexpected fields: {odd}")
    ),
    "takes no top_p": lambda r: "top_p" in r and refusal(400, "temperature excludes top_p"),
    "renamed max_tokens": lambda r: "max_tokens" in r and refusal(400, "Use max_completion_tokens"),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_pool_is_filled_anyway(quirk, photos):
    chat = Chat(QUIRKS[quirk])
    for height, result in enumerate(caption(chat, photos), 10):
        assert len(set(result["captions"])) == 5
        assert all(
            each.startswith("A ") and each.endswith(f"box {height}.") for each in result["captions"]
        )
    assert sum(request.get("n", 1) for request in chat.answered) == 4 * 24


def test_passing_faults_are_retried(photos, capsys):
    faults = iter([refusal(status, "later", **{"retry-after-ms": 1}) for status in (429, 503, 500)])
    assert len(caption(Chat(lambda _: next(faults, None)), photos)) == 4
    assert "4 requests, with 400 prompt and 28 completion tokens" in capsys.readouterr().err


def test_only_captions_become_captions(photos):
    bad = [
        choice(""),
        choice(None, reasoning_content="a dog, I think"),
        choice(None, refusal="no"),
        choice("a dog that was cut", "length"),
        choice("a filtered dog", "content_filter"),
        choice("I'm sorry, but I can't help with that."),
        choice("<think>a dog, maybe"),
    ]
    good = [
        choice("<think>A cat? No.</think>\nA dog sleeps."),
        choice("Hmm, a cat.</think>A dog eats."),
        choice('Here is a caption:\n\n**"A dog digs."**'),
    ]
    replies = iter([*bad, *good])
    chat = Chat(lambda _: [next(replies, choice(""))])
    with pytest.warns(VaricapWarning, match="fewer than 5"):
        (result,) = caption(chat, photos / "10.png", concurrency=1)
    assert sorted(result["captions"]) == ["A dog digs.", "A dog eats.", "A dog sleeps."]
    with pytest.raises(VaricapError, match="empty, refused or cut off"):
        caption(chat, photos / "10.png", pool=5)


def test_nothing_that_shapes_the_samples_is_left_to_the_server(photos):
    caption(chat := Chat(), photos / "10.png")
    wanted = {"top_p": 1, "top_k": 50, "min_p": 0, "reasoning_effort": "none"}
    assert wanted.items() <= chat.answered[0].items()
    caption(chat := Chat(), photos / "10.png", decoder="sample")
    assert chat.answered[0]["top_k"] == -1
    with serving(chat := Chat()) as url:
        fields = '{"top_k": 40, "reasoning_effort": null}'
        assert (
            main(["caption", str(photos), "--server", url, "--model=m", "--request-fields", fields])
            == 0
        )
        with pytest.raises(VaricapError, match="a JSON object"):
            varicap.load("m", server=url, request_fields="top_k=40")
    assert chat.answered[0]["top_k"] == 40 and "reasoning_effort" not in chat.answered[0]


@pytest.mark.parametrize(("reason", "n"), [("n_cmpl exceeds the slots", 3), ("Bad request", 1)])
def test_a_limit_on_n_costs_no_other_field(reason, n, photos):
    caption(chat := Chat(lambda r: r.get("n", 1) > 4 and refusal(400, reason)), photos / "10.png")
    assert all("top_k" in each for each in chat.answered)
    assert max(each.get("n", 1) for each in chat.answered) == n


def test_a_top_p_that_was_asked_for_is_not_given_up(photos):
    with pytest.raises(VaricapError, match="excludes top_p"):
        caption(Chat(QUIRKS["takes no top_p"]), photos, decoder="sample", top_p=0.5)


def test_no_two_replies_share_a_seed(photos):
    caption(chat := Chat(QUIRKS["refuses a large n"]), photos / "10.png")
    seeds = [each["seed"] + reply for each in chat.answered for reply in range(each["n"])]
    assert len(set(seeds)) == len(seeds) == 24


def test_a_model_that_only_reasons_stops_the_job_early(photos):
    chat = Chat(lambda _: [choice("", "length", reasoning="Let me see")])
    with pytest.raises(VaricapError, match=r"cut off at 128 tokens.*max_tokens"):
        caption(chat, photos, concurrency=1)
    assert len(chat.answered) == 1 + 24  # one that shows how it takes n, and one round


def test_log_probabilities_are_used_where_they_are_given(photos):
    reply = [choice("a dog") | {"logprobs": {"content": [{"token": "a", "logprob": -1.5}] * 2}}]
    (result,) = caption(Chat(lambda _: reply), photos / "10.png", decoder="greedy", scores=True)
    assert result["scores"] == [-3]


def test_requests_run_side_by_side_up_to_the_limit(photos):
    together, waiting, most = threading.Barrier(3, timeout=30), [], []

    def meet(request):
        request["n"] = 1
        waiting.append(None)
        most.append(len(waiting))
        if len(most) <= 3:
            together.wait()
        waiting.pop()

    caption(Chat(meet), photos, concurrency=3)
    assert max(most) == 3


def test_a_quota_is_waited_out_and_an_empty_account_is_not(photos, monkeypatch):
    monkeypatch.setattr("varicap.chat.server._SECONDS_FOR_A_QUOTA", (0.01, 0.01))
    refusals = iter([refusal(429, "later", **AT_ONCE)] * 15)
    with pytest.warns(VaricapWarning, match="quota"):
        assert caption(Chat(lambda _: next(refusals, None)), photos / "10.png")
    body = json.dumps({"error": {"message": "no credit", "code": "insufficient_quota"}}).encode()
    asked = []
    with pytest.raises(VaricapError, match="no credit"):
        caption(Chat(lambda _: asked.append(1) or (429, JSON | AT_ONCE, body)), photos / "10.png")
    assert len(asked) == 7


def test_a_judge_that_fails_on_any_photo_stops_the_job_before_more_is_paid_for(photos):
    chat = Chat(lambda request: request["model"] == "blind" and refusal(400, "reads no photos"))
    with serving(chat) as url, pytest.raises(VaricapError, match=r"no photos.*for any photo"):
        varicap.load("m", server=url, judge="server:blind", concurrency=1).caption(photos)
    assert len({picture(each).height for each in chat.answered}) == 1


def test_photos_are_shrunk(photos):
    caption(chat := Chat(), Image.new("RGB", (4000, 2000)))
    assert picture(chat.answered[0]).size == (768, 384)


AT_ONCE = {"retry-after-ms": 1}
TROUBLES = {
    "rejected": refusal(400, "unsafe image"),
    "moderated": refusal(403, "unsafe image"),
    "too large": refusal(413, "unsafe image"),
    "crash": refusal(500, "unsafe image", **AT_ONCE),
    "error in a 200": refusal(200, "unsafe image"),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_photos_fail_alone_even_at_the_start(trouble, photos):
    chat = Chat(lambda request: picture(request).height < 13 and TROUBLES[trouble])
    with pytest.warns(VaricapWarning, match=r"1[012]\.png.*unsafe image") as warned:
        (result,) = caption(chat, photos, concurrency=1)
    assert result["image"].endswith("13.png") and len(warned) == 3
    assert all(request["n"] == 24 for request in chat.answered)


@pytest.mark.parametrize("trouble", TROUBLES)
def test_what_fails_for_any_photo_stops_the_job(trouble, photos):
    sent = set()
    chat = Chat(lambda request: sent.add(picture(request).height) or TROUBLES[trouble])
    with pytest.raises(VaricapError, match=r"unsafe image.*for any photo"):
        caption(chat, photos, concurrency=1)
    assert sent == {10, 768}  # the first photo, and the grey one


@pytest.mark.parametrize(
    "odd",
    [
        None,
        {"message": {"content": [None, 7]}},
        choice("a dog") | {"logprobs": {"content": [{"logprob": "low"}]}},
        choice("a dog") | {"logprobs": {"content": 3}},
    ],
)
def test_a_malformed_choice_is_no_traceback(odd, photos):
    (result,) = caption(Chat(lambda _: [odd, choice("a cat")]), photos / "10.png", n=1, pool=2)
    assert result["captions"] in (["A dog."], ["A cat."])


def test_the_field_that_an_error_names_is_the_one_left_out(photos):
    body = json.dumps({"error": {"message": "No such choice", "param": "seed"}}).encode()
    chat = Chat(lambda request: "seed" in request and (400, JSON, body))
    caption(chat, photos / "10.png")
    assert [(each["n"], each["logprobs"]) for each in chat.answered] == [(24, True)]


def test_replies_that_are_on_their_way_are_saved_before_the_job_stops(photos, tmp_path):
    begun, failed = threading.Event(), threading.Event()

    def slow_then_refused(request):
        if picture(request).height == 10:
            begun.set()
            failed.wait(30)
            return time.sleep(0.2)
        begun.wait(30)
        failed.set()
        return refusal(401, "out of credit")

    with pytest.raises(VaricapError, match="out of credit"):
        caption(Chat(slow_then_refused), photos, concurrency=2, out=tmp_path / "o.json")
    caption(chat := Chat(), photos, out=tmp_path / "o.json")
    assert sorted(picture(each).height for each in chat.answered) == [11, 12, 13]


def test_a_stopped_job_continues_and_never_shows_the_key(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("VARICAP_API_KEY", KEY)
    chat = Chat(lambda _: len(chat.answered) == 2 and refusal(401, f"Bad key {KEY}"))
    with serving(chat) as url:
        command = (
            f"caption {photos} --server {url} --model m --concurrency 1 --out {tmp_path}/o.json"
        )
        assert main(command.split()) == 2
        told = "".join(capsys.readouterr()) + (tmp_path / "o.json.unfinished").read_text()
        assert "VARICAP_API_KEY" in told and KEY not in told
        chat.quirk = lambda _: None
        assert main(command.split()) == 0
    assert len(chat.answered) == len(json.loads((tmp_path / "o.json").read_text())) == 4
    assert chat.keys == {f"Bearer {KEY}"}


def test_openais_credentials_go_to_no_other_server(photos, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nauthorization: Bearer {KEY}")
    chat, heard = Chat(), []
    assert caption(lambda http, body: heard.append(str(http.headers)) or chat(http, body), photos)
    assert KEY not in "".join(heard) and chat.keys == {"Bearer none"}


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", "openai's"),
        ("https://eu.api.openai.com/v1", "openai's"),
        ("http://api.openai.com/v1", "own"),
        ("https://api.openai.com.example/v1", "own"),
    ],
)
def test_which_key_a_server_would_get(url, key, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openai's")
    monkeypatch.setenv("VARICAP_API_KEY", "own")
    assert ChatServer(url, "m", "model").redacted_message(key) == "[key]"  # nothing is sent


def test_mistakes(photos):
    with serving(Chat()) as url:
        for server, options, message in [
            (f"{url}/api", {}, "answered 404"),
            (url.removeprefix("http://"), {}, "must be an address"),
            (url, {"decoder": "beam"}, "decoder for a server"),
            (url, {"stand_ins": 9}, "stand_ins"),
        ]:
            with pytest.raises(VaricapError, match=message):
                varicap.load("m", server=server).caption(photos, **options)
    with pytest.raises(VaricapError, match="doesn't answer as a chat server"):
        caption(lambda *_: (200, {"Content-Type": "text/html"}, b"<html>"), photos)


def greedy_unless_told(request):
    told = json.loads(request.get("generation_config", "{}")).get("do_sample") is True
    return None if told else [choice("a box")]


def test_a_server_that_samples_only_when_told_to_is_told(photos):
    results = caption(Chat(greedy_unless_told), photos)
    assert [len(each["captions"]) for each in results] == [5] * 4


def test_a_photo_begun_before_the_server_was_told_keeps_no_greedy_reply(photos):
    begun, told = threading.Event(), threading.Event()

    def late_for_one_photo(request):
        if "generation_config" in request:
            told.set()
        elif picture(request).height == 11:
            begun.set()
            told.wait(30)
        else:
            begun.wait(30)
        return greedy_unless_told(request)

    two = [photos / "10.png", photos / "11.png"]
    results = caption(Chat(late_for_one_photo), two, concurrency=2, decoder="sample")
    assert ["A box." in each["captions"] for each in results] == [False, False]


def test_a_server_that_always_repeats_itself_is_asked_again_only_at_first(photos):
    def strict(request):
        if "generation_config" in request:
            return refusal(400, "Unrecognized request argument: generation_config")
        return [choice("a box")] * request["n"]

    chat = Chat(strict)
    with pytest.warns(VaricapWarning, match="fewer than 5"):
        results = caption(chat, photos, concurrency=1)
    assert [each["captions"] for each in results] == [["A box."]] * 4
    assert len(chat.answered) == 5


def test_ctrl_c_ends_the_command_while_requests_are_open(photos):
    asked, ended = threading.Event(), threading.Event()
    with serving(Chat(lambda _: asked.set() or (ended.wait(120) and None))) as url:
        heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        job = runs.start(
            "caption",
            photos,
            "--server",
            url,
            "--model=m",
            "--judge=none",
            "--compare=words",
            preexec_fn=heeding,
        )
        assert asked.wait(60)
        job.send_signal(signal.SIGINT)
        try:
            assert job.wait(30) == 130
        finally:
            ended.set()
    assert "Interrupted." in job.communicate()[1]


def test_a_model_that_refuses_every_photo_stops_the_job_and_spoils_no_row(tmp_path):
    sharding.download(tmp_path / "data", 1, 40)
    options = {"out": tmp_path / "out.parquet", "n": 1, "pool": 1, "concurrency": 1}
    with pytest.raises(VaricapError, match="For 24 photos, every reply"):
        caption(Chat(lambda _: [choice("I'm sorry, I can't.")]), tmp_path / "data", **options)
    caption(Chat(), tmp_path / "data", **options)
    assert sum(map(bool, sharding.captions(options["out"]).values())) == 40


@pytest.mark.filterwarnings("ignore:.*quota")
def test_a_limit_inside_an_answer_is_waited_out_and_too_large_a_request_is_not(photos, monkeypatch):
    monkeypatch.setattr("varicap.chat.server._SECONDS_FOR_A_QUOTA", (0.01,))
    monkeypatch.setattr("varicap.chat.server._RETRIES", 0)
    limits = [(200, JSON, b'{"error": {"code": 429}}')]

    def answer(request):
        if request.get("n", 1) > 6:
            return refusal(429, "Request too large for m on tokens per min")
        return limits.pop() if limits else None

    (result,) = caption(chat := Chat(answer), photos / "10.png", concurrency=1)
    assert len(result["captions"]) == 5 and len(chat.answered) == 4 and not limits
