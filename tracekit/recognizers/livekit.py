"""`livekit:PROVIDER`: a hosted recognizer, through LiveKit Agents' speech-to-text plug-ins."""

import asyncio
import logging
import os
import queue
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, to_pcm
from tracekit.errors import TracekitError, missing_extra
from tracekit.recognizers.base import SECRET_NAME, ConnectionLost, RecognizerSpec, RecognizerUnusable, ReplaySettings
from tracekit.text import join

TURNS_AT_ONCE = 4  # Fewer connections than the services' cheapest plans allow.
CONNECT_S = 1.0  # How long to wait for a plug-in that does not report when it has connected.
SETTLE_S = 6.0  # Services finalize after up to 5 s of silence.
CLOSE_S = 10.0
SILENCE_S = 0.05


def _without_keys(error: BaseException) -> str:
    """The error as one line, with each secret from the environment replaced by the name of its variable."""
    message = str(error)
    for name, value in os.environ.items():
        if SECRET_NAME.search(name) and len(value) >= 4:
            message = message.replace(value, f"${name}")
    return " ".join(message.split())[:300].rstrip(".")


class Connection:
    """One turn's stream, served by an event loop in a thread of its own."""

    def __init__(self, make_stt: Any, language: str | None) -> None:
        self.arrivals: list[tuple[float, str, str]] = []
        self.committed = self.pending = ""
        self.connections = 0
        self.done: Future[None] = Future()
        self._opened: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._connected = threading.Event()
        threading.Thread(target=self._run, args=(make_stt, language), daemon=True).start()
        self._opened.get()
        self._connected.wait(CONNECT_S)  # An app's connection is open before anyone speaks.

    def _run(self, make_stt: Any, language: str | None) -> None:
        try:
            asyncio.run(self._listen(make_stt, language))
            self.done.set_result(None)
        except BaseException as error:
            self.done.set_exception(error)
        self._opened.put(None)
        self._connected.set()

    async def _listen(self, make_stt: Any, language: str | None) -> None:
        from livekit.agents import APIConnectOptions
        from livekit.agents.utils import http_context

        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._loop.set_exception_handler(lambda *_: None)  # The stream itself raises the errors that matter.
        async with http_context.open(), make_stt() as stt:
            if not stt.capabilities.streaming:
                raise ValueError("with these options it does not stream, so it has no partials")
            stt.on("metrics_collected", self._count_connection)
            # With retries, a plug-in would reconnect silently and lose the audio that was already sent.
            arguments = {"conn_options": APIConnectOptions(max_retry=0)}
            async with stt.stream(**arguments, **{"language": language} if language else {}) as self._stream:
                self._opened.put(None)
                async for event in self._stream:
                    self._record_event(event.type.value, event.alternatives[0].text if event.alternatives else "")

    def _count_connection(self, metrics: Any) -> None:
        if metrics.acquire_time:
            self.connections += 1
            self._connected.set()

    def _record_event(self, kind: str, text: str) -> None:
        if kind == "final_transcript":
            self.committed, self.pending = join(self.committed, text), ""
        elif kind in ("interim_transcript", "preflight_transcript"):
            self.pending = text.strip()
        else:
            if kind == "end_of_speech":
                self.pending = ""  # The service took those words back; plug-ins drop an empty final.
            return
        self.arrivals.append((time.monotonic(), join(self.committed, self.pending), self.committed))

    def _call_in_loop(self, action: Any, *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has ended, and `done` says why.
            self._loop.call_soon_threadsafe(action, *arguments)

    def push(self, samples: np.ndarray) -> None:
        from livekit.rtc import AudioFrame

        self._call_in_loop(self._stream.push_frame, AudioFrame(to_pcm(samples), SAMPLE_RATE, 1, len(samples)))

    def end_input(self) -> None:
        self._call_in_loop(self._stream.end_input)

    def close(self) -> None:
        if not self.done.done() and self._task:
            self._call_in_loop(self._task.cancel)
            wait([self.done], CLOSE_S)


class LiveKitRecognizer:
    """`feed` never waits. It returns the newest text if any has arrived since the last call."""

    def __init__(self, settings: ReplaySettings, worker: int = 0, threads: int = 1) -> None:
        # LiveKit's log repeats errors with tracebacks, and some plug-ins log request headers, which hold keys.
        logging.getLogger("livekit").addHandler(logging.NullHandler())
        logging.getLogger("livekit").propagate = False
        self._provider, class_name = _provider_and_class(settings)
        plug_in = import_module(f"livekit.plugins.{self._provider}")  # Must be on the main thread.
        if not hasattr(plug_in, class_name):
            raise TracekitError(f"livekit-plugins-{self._provider} has no {class_name}.")
        self._make_stt = partial(getattr(plug_in, class_name), **settings.options)
        self._has_language = bool({"language", "languages"} & set(settings.options))
        self._connection: Connection | None = None
        self.arrivals: list[tuple[float, str, str]] = []
        self.stable_text = ""

    def reset(self, language: str | None) -> None:
        if self._connection:
            self._connection.close()
        self._connection = Connection(self._make_stt, None if self._has_language else language)
        self.arrivals, self.stable_text, self._arrivals_returned = self._connection.arrivals, "", 0
        self._live_connection()

    def feed(self, samples: np.ndarray) -> str | None:
        self._live_connection().push(samples)
        if self._arrivals_returned == (count := len(self.arrivals)):
            return None
        self._arrivals_returned, (_, text, self.stable_text) = count, self.arrivals[count - 1]
        return text

    def finish(self) -> str:
        # After the input ends, plug-ins treat a dropped connection as a normal close, which would lose words.
        # So send silence until the pending words are final, and only then end the input.
        for _ in range(round(SETTLE_S / SILENCE_S)):
            if not self._live_connection().pending:
                break
            self._live_connection().push(np.zeros(round(SILENCE_S * SAMPLE_RATE), np.float32))
            time.sleep(SILENCE_S)
        connection = self._live_connection()
        connection.end_input()
        if wait([connection.done], CLOSE_S).done and (error := connection.done.exception()):
            raise self._translate_error(error) from None
        connection.close()
        if connection.pending:
            raise ConnectionLost(f"{self._provider} never finalized its last words")
        return connection.committed

    def _live_connection(self) -> Connection:
        connection = self._connection
        assert connection, "reset comes first"
        if connection.done.done():
            raise self._translate_error(connection.done.exception() or ConnectionError("the stream ended early"))
        if connection.connections > 1:
            raise ConnectionLost("the plug-in connected anew in mid-turn")
        return connection

    def _translate_error(self, error: BaseException) -> TracekitError:
        from livekit.agents import APIError

        if getattr(error, "status_code", None) in (401, 403):
            return RecognizerUnusable(f"{self._provider} refused the key. Check the one in the environment.")
        if isinstance(error, OSError) or (isinstance(error, APIError) and error.retryable):
            return ConnectionLost(_without_keys(error))
        # Bad options or a missing key fail every turn. Other refusals, as of a language, may concern only this one.
        kind = RecognizerUnusable if isinstance(error, TypeError | ValueError) else TracekitError
        return kind(f"livekit:{self._provider} failed: {_without_keys(error)}.")


def _provider_and_class(settings: ReplaySettings) -> tuple[str, str]:
    """The provider and its class: `livekit:deepgram` means STT, and `livekit:deepgram.STTv2` means STTv2."""
    provider, _, class_name = settings.recognizer.partition(":")[2].partition(".")
    return provider.replace("-", "_"), class_name or "STT"


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def make_spec(settings: ReplaySettings) -> RecognizerSpec:
    provider = _provider_and_class(settings)[0]
    if not _is_installed("livekit.agents"):
        raise missing_extra(f"--recognizer {settings.recognizer}", "livekit")
    if not _is_installed(f"livekit.plugins.{provider}"):
        raise TracekitError(f"LiveKit's {provider} plug-in is missing. Run: pip install livekit-plugins-{provider}")
    if settings.pause_decode:
        raise TracekitError("--pause-decode cannot go with a hosted recognizer, which decides when it emits.")
    return RecognizerSpec(
        build=partial(LiveKitRecognizer, settings),
        identity={"options": settings.options},
        libraries=("livekit-agents",),
        workers=TURNS_AT_ONCE,
        service=provider,
    )
