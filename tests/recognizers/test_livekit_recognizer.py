"""LiveKit's real Deepgram plug-in, against a loopback server that speaks Deepgram's streaming protocol."""

import asyncio
import json
import os
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest
from aiohttp import WSMsgType, web

from tracekit import Run
from tracekit.recognizers.livekit import _without_keys
from ways_in import make_corpus, traces

KEY = "key-7f3a9c-of-the-test"
WORD_BYTES = 16_000  # Half a second.


def results(words, first, is_final):
    """Words are numbered by the half second of the connection's audio that they stand for."""
    timed = [{"word": f"w{n}", "start": n / 2, "end": n / 2 + 0.5, "confidence": 1} for n in range(first, words)]
    best = {"transcript": " ".join(word["word"] for word in timed), "confidence": 1, "words": timed}
    return {
        "type": "Results",
        "channel_index": [0, 1],
        "start": first / 2,
        "duration": (words - first) / 2,
        "is_final": is_final,
        "speech_final": is_final,
        "channel": {"alternatives": [best]},
        "metadata": {"request_id": "r"},
    }


class Service:
    """An interim result for each word, and a final for every second one."""

    def __init__(self):
        self.connections, self.drops, self.open, self.most_open = [], 0, 0, 0

    async def listen(self, request):
        if (given := request.headers["Authorization"]) != f"Token {KEY}":
            return web.Response(status=401, reason=f"Invalid credentials {given}")
        if request.query["language"] == "zz":
            return web.Response(status=400, reason=f"No such language for {given}")
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        seen = SimpleNamespace(bytes=0, query=dict(request.query), lead_s=0, started=time.monotonic())
        self.connections.append(seen)
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        drop, self.drops, words, closed = self.drops > 0, self.drops - 1, 0, 0
        async for message in socket:
            if message.type == WSMsgType.BINARY:
                seen.bytes += len(message.data)
                seen.lead_s = max(seen.lead_s, seen.bytes / 32_000 - (time.monotonic() - seen.started))
                if seen.bytes // WORD_BYTES > words:
                    words += 1
                    await socket.send_json(results(words, closed, words % 2 == 0))
                    closed = words - words % 2
                    if drop:
                        request.transport.abort()
                        break
            elif json.loads(message.data)["type"] == "CloseStream":
                await socket.send_json(results(words, closed, True))
                await socket.send_json({"type": "Metadata"})
                await socket.close()
        self.open -= 1
        return socket


@pytest.fixture
def service():
    service, loop = Service(), asyncio.new_event_loop()
    app = web.Application()
    app.router.add_get("/v1/listen", service.listen)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    service.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1/listen"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield service
    with suppress(TimeoutError):
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(10)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def replay(tmp_path, cli, service):
    def run(*arguments, key=KEY, turns=1, first=2, **options):
        corpus = make_corpus(tmp_path / "calls", turns, first)
        recognizer = ("--recognizer", "livekit:deepgram", "--option", f"base_url={service.url}")
        environment = os.environ | {"DEEPGRAM_API_KEY": key}
        result = cli("replay", corpus, *recognizer, *arguments, env=environment, **options)
        assert not key or key not in result.stdout + result.stderr
        return result

    return run


def assert_whole(trace):
    words = trace.final.split()
    assert words == [f"w{n}" for n in range(len(words))] and len(words) >= trace.speech_end_ms // 500 + 2
    assert [partial.text for partial in trace.partials] == [
        " ".join(words[: count + 1]) for count in range(len(trace.partials))
    ]
    assert trace.partials and all(p.time_ms >= 500 * len(p.text.split()) for p in trace.partials)


def test_turns_stream_at_real_time_pace_and_several_at_once(tmp_path, service, replay):
    result = replay("--language", "de", "--option", "model=nova-2", turns=2, first=5)
    assert "Audio leaves this machine: about 0.2 minutes go to deepgram" in result.stderr
    for trace in traces(tmp_path / "run").values():
        assert_whole(trace)
        assert [partial.stable_text for partial in trace.partials[:3]] == ["", "w0 w1", "w0 w1"]
    assert service.most_open == 2
    assert all(seen.lead_s < 1 for seen in service.connections)  # A slow machine only lowers it.
    assert {(seen.query["language"], seen.query["model"]) for seen in service.connections} == {("de", "nova-2")}
    header = json.dumps(Run(tmp_path / "run").header())
    assert KEY not in header + repr(traces(tmp_path / "run"))
    assert "Audio leaves" not in replay("--language", "de", "--option", "model=nova-2", turns=2, first=5).stderr


def test_a_dropped_connection_starts_the_whole_turn_again(tmp_path, service, replay):
    service.drops = 1
    replay()
    assert len(service.connections) == 2
    assert_whole(traces(tmp_path / "run")["turn-02"])


def test_a_connection_that_always_drops_leaves_no_trace(service, replay):
    service.drops = 99
    result = replay("--json", code=1)
    assert "lost on each of 3 tries" in result.json["failed"]["turn-02"] and result.json["turns"] == 0


def test_a_refused_or_missing_key_stops_the_replay(replay):
    assert replay("--workers", 1, key="a-wrong-key", turns=3, code=1).stderr.count("refused the key") == 1
    assert "DEEPGRAM_API_KEY" in replay("--workers", 1, key="", code=1).stderr


def test_a_request_that_the_service_rejects_fails_its_turn(replay):
    assert "status_code=400" in replay("--language", "zz", "--json", code=1).json["failed"]["turn-02"]


def test_a_key_that_a_plug_in_repeats_is_cut_out_of_its_message(monkeypatch):
    monkeypatch.setenv("ASSEMBLYAI_API_KEY", KEY)
    assert _without_keys(OSError(f"no answer for {KEY}.")) == "no answer for $ASSEMBLYAI_API_KEY"


@pytest.mark.parametrize("option", [f"api_key={KEY}", f"extra=ws://127.0.0.1/?token={KEY}"])
def test_a_key_among_the_options_is_refused(tmp_path, service, replay, option):
    assert "Put it in the environment" in replay("--option", option, code=1).stderr
    assert not service.connections and not (tmp_path / "run").exists()
