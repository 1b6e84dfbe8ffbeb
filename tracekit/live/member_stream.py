"""One member's questions and answers in one live stream."""

import logging
import math
from collections.abc import Hashable
from concurrent.futures import Future

from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.errors import one_line
from tracekit.live.model_threads import THREADS, Asker, Question, answer_all
from tracekit.live.seldom_log import log_seldom
from tracekit.policy import NO_ANSWER, next_poll_ms

SLOW_MS = 200  # An answer that a silence still lacks this long after it should count is worth a warning.
SLOW = "The end-of-turn detector's %s model is slow. Until it answers, only the timeout can end the turn."
FAILED = "The end-of-turn detector failed: its %s model raised %s"


class MemberStream:
    """Asks off the caller's thread. An answer counts from `model_ms` after its question, as it does in `score`."""

    def __init__(self, member: Member, poll_ms: int, model_ms: int) -> None:
        self.member, self._model_ms = member, model_ms
        self._poll_ms = poll_ms if member.input == "text" else 0
        self._threads, self._asker = THREADS[member.input], Asker(member)
        self.pending: Future[float] | None = None
        self.reset()

    def reset(self) -> None:
        """Start the next turn."""
        self._polled_ms = -math.inf
        self.withdraw()
        if self._threads.is_answering(self._asker):  # If that call has stalled, the new turn must not wait for it.
            self._asker = Asker(self.member)

    def withdraw(self) -> None:
        """Drop the present question and its answer."""
        if self.pending:
            self.pending.cancel()
        self.question: Hashable = None
        self.probability: float | None = None
        self.has_failed = False
        self.pending, self._due_ms, self._ready_ms = None, math.inf, math.inf

    def pose(self, question: Hashable, time_ms: float) -> None:
        """Take a question that arises at `time_ms`, unless it is the present one."""
        if question != self.question:
            due_ms = min(self._due_ms, max(next_poll_ms(time_ms, self._poll_ms), self._polled_ms + self._poll_ms))
            self.withdraw()
            self.question, self._due_ms = question, due_ms

    def is_due(self, time_ms: float) -> bool:
        return time_ms >= self._due_ms

    def set_urgent(self, is_urgent: bool) -> None:
        """Say whether its questions go before those of streams whose speaker is still talking."""
        self._asker.is_urgent = is_urgent

    def ask(self, moment: Moment, time_ms: float) -> None:
        """Put the present question to the member."""
        self._polled_ms, self._ready_ms = time_ms - time_ms % (self._poll_ms or 1), time_ms + self._model_ms
        self._due_ms = math.inf
        question = Question(self._asker, moment)
        self.pending = question.answer
        if self.member.is_instant:
            answer_all([question])
        else:
            self._threads.submit(question)

    def collect(self, time_ms: float) -> None:
        """Take in the answer if it has come."""
        if self.pending is None:
            return
        if self.pending.done():
            answer, self.pending = self.pending, None
            if error := answer.exception():
                self.has_failed = True
                log_seldom(logging.ERROR, FAILED, self.member.name, one_line(error))
            else:
                self.probability = answer.result()
        elif self._asker.is_urgent and time_ms > self._ready_ms + SLOW_MS:
            log_seldom(logging.WARNING, SLOW, self.member.name)

    def answer_at(self, time_ms: float) -> float:
        return NO_ANSWER if self.probability is None or time_ms < self._ready_ms else self.probability

    def next_event_ms(self, time_ms: float) -> float:
        """When it is next to be asked, or its answer starts to count."""
        return min((event_ms for event_ms in (self._due_ms, self._ready_ms) if event_ms > time_ms), default=math.inf)
