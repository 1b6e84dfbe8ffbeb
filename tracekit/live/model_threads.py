"""The threads that call the models, for all the streams of a process."""

import atexit
import os
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.util.machine import count_cores

STALLED_S = 0.5  # A call that has taken this long no longer keeps other calls from starting.
SPARE_THREADS = 32  # So many calls may be stalled at once without starving the rest.
EXIT_WAIT_S = 2


@dataclass(eq=False)
class Asker:
    """One stream's use of one member. It has at most one question waiting, and one in a model call."""

    member: Member
    state: Any = None  # What `Member.ask_next` returned last, such as a prompt's keys and values.
    is_urgent: bool = False  # True in a silence, where the end of the turn depends on the answer.


@dataclass(frozen=True, slots=True)
class Question:
    asker: Asker
    moment: Moment
    answer: Future[float] = field(default_factory=Future)


def answer_all(questions: list[Question]) -> None:
    """Put questions to their member in one call. A failure is kept in the futures, and never raised here."""
    states = [question.asker.state for question in questions]
    for question in questions:
        question.asker.state = None  # A call that fails may leave it half updated.
    try:
        results = questions[0].asker.member.ask_streams([question.moment for question in questions], states)
    except Exception as error:
        if len(questions) == 1:
            questions[0].answer.set_exception(error)
        else:  # One stream's question must not fail the others.
            for question in questions:
                answer_all([question])
    else:
        for question, (probability, state) in zip(questions, results, strict=True):
            question.asker.state = state
            question.answer.set_result(probability)


class ModelThreads:
    """Runs one call on each core. Streams in a silence go first, and a member that can answers several at once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._start_afresh()
        atexit.register(self._finish)
        if hasattr(os, "register_at_fork"):  # A forked child inherits this object, but none of its threads.
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._changed, self._cores = threading.Condition(), max(2, count_cores())
        self._waiting: dict[Asker, Question] = {}  # The oldest first.
        self._calls: dict[frozenset[Asker], float] = {}  # The running calls, and when each began.
        self._threads = 0

    def submit(self, question: Question) -> None:
        """Queue the question, in place of any older one from the same asker."""
        with self._changed:
            self._waiting[question.asker] = question
            self._wake_a_thread()

    def is_answering(self, asker: Asker) -> bool:
        with self._changed:
            return any(asker in askers for askers in self._calls)

    def _wake_a_thread(self) -> None:
        if self._threads > len(self._calls):
            self._changed.notify()
        elif self._threads < self._cores + SPARE_THREADS:
            self._threads += 1
            threading.Thread(target=self._work, name=f"tracekit-{self._name}", daemon=True).start()

    def _work(self) -> None:
        while True:
            self._make_a_call()

    def _make_a_call(self) -> None:
        with self._changed:
            while not (batch := self._next_batch()):
                self._changed.wait(STALLED_S / 10 if self._waiting else None)
            askers = frozenset(question.asker for question in batch)
            self._calls[askers] = time.monotonic()
            if self._waiting:  # Another thread must be ready for them, in case this call stalls.
                self._wake_a_thread()
        try:
            answer_all(batch)
        finally:
            with self._changed:
                del self._calls[askers]

    def _next_batch(self) -> list[Question]:
        """Take the questions that are to be asked now, if a core is free."""
        now = time.monotonic()
        if sum(now - began < STALLED_S for began in self._calls.values()) >= self._cores:
            return []
        busy: set[Asker] = set().union(*self._calls)
        ready = sorted((asker for asker in self._waiting if asker not in busy), key=lambda asker: not asker.is_urgent)
        batch: list[Question] = []
        for asker in ready:
            if batch and asker.member is not batch[0].asker.member:
                continue
            question = self._waiting.pop(asker)
            if question.answer.set_running_or_notify_cancel():
                batch.append(question)
                if len(batch) == asker.member.streams_per_call:
                    break
        return batch

    def _finish(self) -> None:
        """Let running calls end, as a thread that returns from native code during the exit can abort the process."""
        deadline = time.monotonic() + EXIT_WAIT_S
        with self._changed:
            self._waiting.clear()
            while self._calls and time.monotonic() < deadline:
                self._changed.wait(0.01)


# Each input has threads of its own, so that a text model that hangs cannot hold up the audio model.
THREADS = {name: ModelThreads(name) for name in ("text", "audio")}
