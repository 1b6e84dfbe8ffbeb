"""The Recorder, and the methods by which an app tells it what happens in a call."""

import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from tracekit.defaults import MAX_TEXT_CHARS
from tracekit.errors import TracekitError, one_line
from tracekit.live.recording.call_log import CallLog, End, Event, Item, Sound
from tracekit.live.recording.writer import WRITER
from tracekit.util.files import PathLike


class Recorder:
    """Records a live app's calls into a folder that `tracekit import` reads.

    One Recorder serves any number of calls, and any number of processes may share its folder.

    Args:
        folder: Where the calls go. It is made when the first call has something to write.
        audio: Whether to keep the user's sound. Without it, the sound is only used to find when the user speaks.
    """

    def __init__(self, folder: PathLike, audio: bool = False) -> None:
        self.folder, self.audio = Path(folder).absolute(), audio

    def call(self, *, speaker: str | None = None, language: str | None = None) -> "CallRecording":
        """Begin a call that the app reports itself, through the methods of the result.

        Args:
            speaker: A name for the user, which keeps all their calls in one split. It is stored as given.
            language: The call's language. Default: the one that the recognizer gives with its finals.
        """
        return CallRecording(
            self.folder, {"audio": bool(self.audio), "speaker": _text(speaker), "language": _text(language)}
        )

    def attach(self, agent: Any, *, speaker: str | None = None, language: str | None = None) -> "CallRecording":
        """Record a framework's call until it ends.

        Args:
            agent: LiveKit's `AgentSession`, or Pipecat's `PipelineWorker` or `PipelineTask`.
            speaker: As in `call`.
            language: As in `call`.
        """
        packages = {kind.__module__.partition(".")[0] for kind in type(agent).__mro__}
        if "pipecat" in packages and hasattr(agent, "add_observer"):
            from tracekit.live.recording.pipecat import record
        elif "livekit" in packages and hasattr(agent, "agent_state"):
            from tracekit.live.recording.livekit import record
        else:
            raise TracekitError(
                f"attach takes a LiveKit AgentSession or a Pipecat PipelineWorker, not a {type(agent).__name__}. "
                "In any other app, use Recorder.call()."
            )
        call = self.call(speaker=speaker, language=language)
        with call.guard():
            record(agent, call)
        return call


class CallRecording:
    """One call that is being recorded. `Recorder.call` and `Recorder.attach` make it.

    Call each method when the thing happens, from any thread. None of them raises or waits for the disk. If something
    goes wrong, the recording of this call stops with one warning on the `tracekit` logger, and what was written stays
    good. A forked process that goes on with the call records into files of its own.
    """

    def __init__(self, folder: Path, facts: dict[str, Any]) -> None:
        self._folder, self._facts = folder, facts
        self._begin()

    def _begin(self) -> None:
        self._log, self._pid = CallLog(self._folder, self._facts), os.getpid()
        self._end = weakref.finalize(self, _end, self._log, self._pid)  # Also if the app drops the call, or exits.

    @property
    def path(self) -> Path:
        """The file that holds the call's events."""
        return self._log.path

    @property
    def error(self) -> str | None:
        """Why the recording stopped early, or None if nothing has gone wrong."""
        return self._log.error

    def partial(self, text: str) -> None:
        """The recognizer's newest guess, `text`, at what was said since its last final."""
        self._event("partial", text=text)

    def final(self, text: str, *, language: str | None = None) -> None:
        """The recognizer has settled on `text` for what was said since its last final. A turn may have several.

        `language` is the one that the recognizer heard, if it says.
        """
        self._event("final", text=text, language=language)

    def speaking(self, is_speaking: bool, *, ago_ms: float = 0) -> None:
        """The app's voice detector says that the user began or stopped speaking. Not needed with `feed`.

        Args:
            is_speaking: True for a start, and False for a stop.
            ago_ms: How late the report is, which is the speech or silence that the voice detector waited for.
        """
        self._event("app_speech", ago_ms, speaking=is_speaking)

    def feed(self, samples: Any, *, sample_rate: int = 16_000, channels: int = 1) -> None:
        """The user's sound that has just arrived, in which tracekit's own voice detector finds the speech.

        Args:
            samples: Floats, int16 or the bytes of little-endian int16, in a piece of any length.
            sample_rate: The samples per second of each channel.
            channels: How many channels are interleaved in `samples`. They are mixed.
        """
        with self.guard():
            is_bytes = isinstance(samples, bytes | bytearray) or getattr(samples, "format", None) == "B"
            copy = bytes(samples) if is_bytes else np.array(samples)  # The app may fill its buffer again.
            size = len(copy) if isinstance(copy, bytes) else copy.nbytes
            self._send(Sound(time.monotonic(), copy, sample_rate, channels), size)

    def turn_ended(self) -> None:
        """The app has decided that the user's turn is over. `import` checks this against what the user did next."""
        self._event("turn_ended")

    def agent_speaking(self, is_speaking: bool) -> None:
        """The agent's voice began (`is_speaking` is True) or stopped playing."""
        self._event("agent_speech", speaking=is_speaking)

    def agent_said(self, text: str, *, ago_ms: float = 0) -> None:
        """The agent's line, `text`, which began `ago_ms` ago."""
        self._event("agent_line", ago_ms, text=text)

    def close(self) -> None:
        """End the call. The files are complete a moment later."""
        if self._end():
            WRITER.delay_exit()

    def flush(self, timeout_s: float = 5) -> bool:
        """Wait up to `timeout_s` seconds for everything so far to be written, and return whether it was.

        This is the one method that blocks. A process that exits normally does not need it.
        """
        return WRITER.flush(timeout_s) and not self.error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """A block in which an error stops the recording, and does not reach the app."""
        try:
            yield
        except Exception as error:
            self._log.fail(one_line(error))

    def _event(self, kind: str, ago_ms: float = 0, **values: Any) -> None:
        with self.guard():
            values = {name: bool(value) if name == "speaking" else _text(value) for name, value in values.items()}
            event = Event(time.monotonic() - max(0.0, ago_ms / 1000), kind, values)
            self._send(event, 4 * len(values.get("text") or ""))

    def _send(self, item: Item, size: int) -> None:
        if not self._end.alive:
            return
        if self._pid != os.getpid():
            self._begin()
        WRITER.send(self._log, item, size)


def _text(value: object) -> str | None:
    return None if value is None else str(value)[:MAX_TEXT_CHARS]


def _end(log: CallLog, pid: int) -> bool:
    """End the call if this process has recorded any of it, and return whether it has."""
    if is_ours := pid == os.getpid() and log.has_begun:
        WRITER.end(log, End(time.monotonic()))
    return is_ours
