"""One member's questions and answers in one live stream."""

import math
import threading
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.errors import one_line
from tracekit.policy import NO_ANSWER, next_poll_ms
from tracekit.util.machine import count_cores
from tracekit.util.progress import log

# Each input has threads of its own, so that a text model that hangs cannot hold up the audio model.
_threads = {name: ThreadPoolExecutor(max(2, count_cores()), f"tracekit-{name}") for name in ("text", "audio")}


class MemberStream:
    """Asks off the caller's thread. An answer counts from `model_ms` after its question, as it does in `score`."""

    def __init__(self, member: Member, poll_ms: int, model_ms: int) -> None:
        self.member, self._model_ms = member, model_ms
        self._poll_ms = poll_ms if member.input == "text" else 0
        self._lock, self._state = threading.Lock(), None  # The state holds the last prompt's keys and values.
        self._pending: Future[float] | None = None
        self.reset()

    def reset(self) -> None:
        """Start the next turn."""
        self._polled_ms = -math.inf
        self.withdraw()

    def withdraw(self) -> None:
        """Drop the present question and its answer."""
        if self._pending:
            self._pending.cancel()
        self.question: Hashable = None
        self.probability: float | None = None
        self.has_failed = False
        self._pending, self._due_ms, self._ready_ms = None, math.inf, math.inf

    def pose(self, question: Hashable, time_ms: float) -> None:
        """Take a question that arises at `time_ms`, unless it is the present one."""
        if question != self.question:
            due_ms = min(self._due_ms, max(next_poll_ms(time_ms, self._poll_ms), self._polled_ms + self._poll_ms))
            self.withdraw()
            self.question, self._due_ms = question, due_ms

    def is_due(self, time_ms: float) -> bool:
        return time_ms >= self._due_ms

    def ask(self, moment: Moment, time_ms: float) -> Future[float]:
        """Put the present question to the member. A failure is kept in the future, and never raised here."""
        self._polled_ms, self._ready_ms = time_ms - time_ms % (self._poll_ms or 1), time_ms + self._model_ms
        self._due_ms = math.inf
        if self.member.is_instant:
            self._pending = Future()
            try:
                self._pending.set_result(self._answer(moment))
            except Exception as error:
                self._pending.set_exception(error)
        else:
            self._pending = _threads[self.member.input].submit(self._answer, moment)
        return self._pending

    def _answer(self, moment: Moment) -> float:
        with self._lock:
            state: Any
            state, self._state = self._state, None  # A call that fails may leave it half updated.
            probability, self._state = self.member.ask_next(moment, state)
        return probability

    def collect(self) -> None:
        """Take in the answer if it has come."""
        if self._pending and self._pending.done():
            answer, self._pending = self._pending, None
            if error := answer.exception():
                self.has_failed = True
                log.error("The end-of-turn detector failed: its %s model raised %s", self.member.name, one_line(error))
            else:
                self.probability = answer.result()

    def answer_at(self, time_ms: float) -> float:
        return NO_ANSWER if self.probability is None or time_ms < self._ready_ms else self.probability

    def next_event_ms(self, time_ms: float) -> float:
        """When it is next to be asked, or its answer starts to count."""
        return min((event_ms for event_ms in (self._due_ms, self._ready_ms) if event_ms > time_ms), default=math.inf)
