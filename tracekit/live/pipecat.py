"""A tracekit detector as a Pipecat turn-stop strategy.

UserTurnStrategies(stop=[TurnStopStrategy("run/detector", context)])
"""

import asyncio
import math
import time
from typing import Any

from tracekit.errors import missing_extra
from tracekit.live.endpointer import Endpointer
from tracekit.text import join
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
    """Decides on partials and finals, by the detector's text policy.

    Pipecat hands the language model only finals, so a turn whose last words are still interim is held
    until they are final, and at most until the timeout. `context` is the pipeline's `LLMContext`.
    """

    def __init__(self, detector: PathLike | Endpointer, context: Any = None) -> None:
        super().__init__()
        loaded = detector if isinstance(detector, Endpointer) else Endpointer.load(detector)
        self._endpointer = loaded.fork(wait_ms=0)  # So that `update` never blocks the event loop.
        self._context = context
        self._finals = self._interim = ""
        self._speech: list[tuple[float, float]] = []  # The start and end of each finished stretch of this turn.
        self._speaking_since_ms: float | None = None
        self._watch: asyncio.Task[None] | None = None

    @property
    def decision_scheduled(self) -> bool:
        return self._watch is not None

    async def handle_user_turn_stopped(self) -> None:
        self._finals = self._interim = ""
        self._speech = []
        await self._stop_watching()

    async def cleanup(self) -> None:
        await self._stop_watching()
        await super().cleanup()

    async def process_frame(self, frame: Any) -> None:
        # The voice detector reports a start only after `start_secs` of speech, and a stop after `stop_secs` of quiet.
        now_ms = _now_ms()
        if isinstance(frame, frames.VADUserStartedSpeakingFrame):
            await self._stop_watching()
            quiet_since_ms = self._speech[-1][1] if self._speech else -math.inf
            self._speaking_since_ms = max(quiet_since_ms, now_ms - frame.start_secs * 1000)
            self._reset()
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame) and self._speaking_since_ms is not None:
            self._watch_after(self._speaking_since_ms, max(self._speaking_since_ms, now_ms - frame.stop_secs * 1000))
        elif isinstance(frame, frames.TranscriptionFrame | frames.InterimTranscriptionFrame):
            if isinstance(frame, frames.TranscriptionFrame):
                self._finals, self._interim = join(self._finals, frame.text), ""
            else:
                self._interim = frame.text
            if self._speaking_since_ms is not None:
                # The model then has this prefix cached by the time the speaker stops.
                self._endpointer.update(now_ms, self._text, speaking=True)
            elif self._watch is None and self._text:  # Words that the voice detector missed.
                self._watch_after(now_ms, now_ms)

    @property
    def _text(self) -> str:
        return join(self._finals, self._interim)

    def _reset(self) -> None:
        messages = [m for m in (self._context.get_messages() if self._context else ()) if isinstance(m, dict)]
        self._endpointer.reset([m for m in messages if m["role"] == "assistant" and isinstance(m.get("content"), str)])

    def _watch_after(self, start_ms: float, end_ms: float) -> None:
        """Wait for the end of the turn in the silence after this stretch of speech.

        The policy weighs the turn's timing, and that is known only in hindsight. So the Endpointer is told the whole
        turn again, with every start and stop at its true time.
        """
        self._speaking_since_ms = None
        self._speech.append((start_ms, end_ms))
        self._reset()
        for began_ms, stopped_ms in self._speech:
            self._endpointer.update(began_ms, None, speaking=True)
            self._endpointer.update(stopped_ms, None, speaking=False)
        self._watch = self.create_task(self._await_end(end_ms + self._endpointer.policy.timeout_ms))

    async def _await_end(self, timeout_ms: float) -> None:
        while not self._endpointer.update(_now_ms(), self._text, speaking=False).ended or (
            self._interim.strip() and _now_ms() < timeout_ms
        ):
            await asyncio.sleep(TICK_S)
        self._watch, self._speech = None, []
        await self.report_user_turn_stopped()

    async def _stop_watching(self) -> None:
        watch, self._watch = self._watch, None
        if watch:
            await self.cancel_task(watch)
