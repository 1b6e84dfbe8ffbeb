"""One call as the writer's thread sees it: put its events and sound on one clock, and turn them into lines."""

import json
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from tracekit.defaults import LONGEST_PAUSE_MS
from tracekit.errors import TracekitError, require_range
from tracekit.live.audio_stream import to_float
from tracekit.live.recording.call_files import CallFiles
from tracekit.live.recording.format import FORMAT, FORMAT_VERSION, LOG_SUFFIX, MAX_CALL_MS
from tracekit.live.recording.sound_track import SoundTrack
from tracekit.util.progress import log

TICK_MS = 1000


class Event(NamedTuple):
    """Something that the app reported. Here and below, `at_s` is a reading of `time.monotonic`."""

    at_s: float
    kind: str
    values: dict[str, Any]


class Sound(NamedTuple):
    """A piece of the user's sound, which had just ended at `at_s`."""

    at_s: float
    samples: Any
    sample_rate: int
    channels: int


class End(NamedTuple):
    """The end of the call."""

    at_s: float


Item = Event | Sound | End


class CallLog:
    """The state of one recording. Only the writer's thread calls `add`, `write` and `close`.

    Args:
        folder: The Recorder's folder.
        facts: What the first line says about the call: `audio`, `speaker` and `language`.
    """

    def __init__(self, folder: Path, facts: dict[str, Any]) -> None:
        started = datetime.now(UTC)
        name = f"{started:%Y%m%dT%H%M%SZ}-{secrets.token_hex(6)}"
        self.path = folder / (name + LOG_SUFFIX)
        self.error: str | None = None
        self.has_begun = self.is_closed = False
        self._files = CallFiles(folder, name)
        self._track = SoundTrack(self._on_speech, self._files.add_sound if facts["audio"] else None)
        self._zero_s = time.monotonic()
        self._event_ms = self._tick_ms = 0
        self._has_ended = False
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "id": name}
        self._files.add_line(json.dumps(header | {"started_at": started.isoformat(timespec="milliseconds")} | facts))

    def fail(self, cause: str) -> None:
        """Take no more items, and warn once. Any thread may call this."""
        if self.error is None:
            self.error = cause
            log.warning("The call goes on, but its recording in %s has stopped: %s.", self.path, cause.rstrip("."))

    def add(self, items: list[Item], now_s: float) -> None:
        """Take in everything that happened up to `now_s`, without touching the disk."""
        for item in items:
            if self._has_ended or self.is_closed:
                return
            if isinstance(item, End):
                self._end(item.at_s)
            elif (time_ms := self._time_ms(item.at_s)) > MAX_CALL_MS:
                raise TracekitError(f"a call may last {MAX_CALL_MS // 3_600_000} hours")
            elif isinstance(item, Event):
                self._add_event(item.kind, round(time_ms), **item.values)
            else:
                require_range("sample_rate", item.sample_rate, 4000, 384_000)
                mono = to_float(item.samples).reshape(-1, item.channels).mean(axis=1)
                self._track.add(mono, int(item.sample_rate), time_ms)
                # Sound cannot arrive before it is made, so sound that runs ahead moves the call's clock on.
                self._zero_s -= max(0.0, self._track.received_ms - time_ms) / 1000
        self._track.find_speech()
        if not self.error and not self._has_ended:
            self._tick(round(self._time_ms(now_s)))

    def write(self) -> None:
        """Write what was added. Raises if the disk refuses."""
        if not self.is_closed:
            self._files.write()
        if self._has_ended:
            self.close()

    def close(self) -> None:
        self.is_closed = True
        self._files.close()

    def _time_ms(self, at_s: float) -> float:
        return max(0.0, (at_s - self._zero_s) * 1000)

    def _add_line(self, kind: str, time_ms: int, **values: Any) -> None:
        self._files.add_line(json.dumps({"time_ms": time_ms, "type": kind, **values}))

    def _add_event(self, kind: str, time_ms: int, **values: Any) -> None:
        self._event_ms = max(self._event_ms, time_ms)
        self._add_line(kind, time_ms, **values)

    def _on_speech(self, time_ms: int, speaking: bool) -> None:
        self._add_event("speech", time_ms, speaking=speaking)

    def _tick(self, time_ms: int) -> None:
        """Note that the silence goes on. After a kill, this shows that the last turn was over."""
        last_ms = max(self._event_ms, self._tick_ms)
        if time_ms - last_ms >= TICK_MS and last_ms - self._event_ms <= LONGEST_PAUSE_MS:
            self._tick_ms = time_ms
            self._add_line("tick", time_ms)

    def _end(self, at_s: float) -> None:
        self._has_ended = True
        if not self.error:  # Otherwise the log lacks the end of the call, and must not claim to be whole.
            time_ms = min(round(self._time_ms(at_s)), MAX_CALL_MS)
            self._track.finish(time_ms)
            self._add_line("end", time_ms)
