"""A tracekit detector as a Pipecat turn-stop strategy.

UserTurnStrategies(stop=[TurnStopStrategy("run/detector", context)])
"""

import asyncio
import time
from typing import Any

from tracekit.errors import missing_extra
from tracekit.live.endpointer import Endpointer
from tracekit.text import join
from tracekit.traces import Message
from tracekit.util.files import PathLike

try:
    from pipecat.frames import frames
    from pipecat.turns.user_stop.base_user_turn_stop_strategy import BaseUserTurnStopStrategy
except ImportError:
    raise missing_extra("The Pipecat strategy", "pipecat") from None

TICK_S = 0.02


def _now_ms() -> float:
    return time.monotonic() * 1000


class TurnStopStrategy(BaseUserTurnStopStrategy):
    """Decides on partials and finals.

    Pipecat hands the language model only finals, so a turn whose last words are still interim is held
    until they are final, and at most until the timeout. `context` is the pipeline's `LLMContext`.
    """

    def __init__(self, detector: PathLike | Endpointer, context: Any = None) -> None:
        super().__init__()
        loaded = detector if isinstance(detector, Endpointer) else Endpointer.load(detector)
        self._endpointer, self._context = (loaded.fork(wait_ms=0), context)  # So `update` never blocks the loop.
        self._finals = self._interim = ""
        self._speaking_since_ms: float | None = None
        self._watch: asyncio.Task[None] | None = None

    @property
    def decision_scheduled(self) -> bool:
        return self._watch is not None

    async def handle_user_turn_stopped(self) -> None:
        self._finals = self._interim = ""
        await self._stop_watching()

    async def cleanup(self) -> None:
        await self._stop_watching()
        await super().cleanup()

    async def process_frame(self, frame: Any) -> None:
        if isinstance(frame, frames.VADUserStartedSpeakingFrame):
            await self._stop_watching()
            self._speaking_since_ms = self._restart(_now_ms())
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame) and self._speaking_since_ms is not None:
            # The voice detector reports the end of speech only after `stop_secs` of quiet.
            self._watch_from(max(self._speaking_since_ms, _now_ms() - frame.stop_secs * 1000))
        elif isinstance(frame, frames.TranscriptionFrame | frames.InterimTranscriptionFrame):
            is_final = isinstance(frame, frames.TranscriptionFrame)
            self._finals, self._interim = (
                (join(self._finals, frame.text), "") if is_final else (self._finals, frame.text)
            )
            if self._speaking_since_ms is not None:
                self._endpointer.update(self._speaking_since_ms, self._text, speaking=True)
            elif self._watch is None and self._text:  # Words that the voice detector missed.
                self._watch_from(self._restart(_now_ms()))

    @property
    def _text(self) -> str:
        return join(self._finals, self._interim)

    def _restart(self, time_ms: float) -> float:
        messages = [m for m in (self._context.get_messages() if self._context else ()) if isinstance(m, dict)]
        self._endpointer.reset(
            [
                Message(m["role"], m["content"])
                for m in messages
                if m["role"] == "assistant" and isinstance(m.get("content"), str)
            ]
        )
        self._endpointer.update(time_ms, self._text, speaking=True)
        return time_ms

    def _watch_from(self, quiet_since_ms: float) -> None:
        self._speaking_since_ms = None
        self._endpointer.update(quiet_since_ms, self._text, speaking=False)
        self._watch = self.create_task(self._await_end(quiet_since_ms + self._endpointer.policy.timeout_ms))

    async def _await_end(self, timeout_ms: float) -> None:
        while not self._endpointer.update(_now_ms(), self._text, speaking=False).ended or (
            self._interim.strip() and _now_ms() < timeout_ms
        ):
            await asyncio.sleep(TICK_S)
        self._watch = None
        await self.report_user_turn_stopped()

    async def _stop_watching(self) -> None:
        watch, self._watch = self._watch, None
        if watch:
            await self.cancel_task(watch)
