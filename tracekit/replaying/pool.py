"""Distribute turns among workers, local or on Ray. A worker that dies is restarted, and loses at most one turn."""

import queue
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from tracekit.audio.decoding import SAMPLES_PER_MS, read_blocks
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.replaying.replay_turn import Failure, Outcome, Report, SplitTurn, Work
from tracekit.replaying.turn_progress import TurnProgress
from tracekit.traces import Trace

# Yields each turn with its result as it finishes, and a number for each gain in progress, counted in turns.
# Yields None when no turn has finished for a while, so that the caller can flush.
Results = Generator[tuple[Turn, Trace | Failure] | float | None, None, None]
IDLE_S = 1.0


class WorkerDied(Exception):
    """A worker's process ended before it answered."""


class Worker(Protocol):
    """A process with one recognizer. If it dies, `start` or `replay` raises WorkerDied, and it can be started again."""

    def start(self) -> str | None:
        """Build the recognizer. Return why that failed, if it did."""

    def replay(self, work: Work, report: Report) -> Outcome:
        """Do the work. Until it is done, `report` may be called with the share that is."""

    def stop(self) -> None:
        """End the process, and refuse to start again. Any thread may call this."""


class Backend(Protocol):
    """Where the workers run: on this machine or on a Ray cluster."""

    spec: RecognizerSpec

    def main_language(self, sample: Sequence[Turn]) -> str | None:
        """Detect the language that most of these turns are in."""

    def replay(self, turns: Sequence[Turn], settings: ReplaySettings) -> Results:
        """Start workers and replay the turns. Closing the generator stops the workers."""

    def close(self) -> None: ...


@dataclass(frozen=True, order=True, slots=True)
class _Job:
    """Work that waits for a worker. Earlier turns go first, so only a few split turns are in memory at a time."""

    turn: int
    section: int = 0
    work: Work | None = field(default=None, compare=False)  # None tells a worker's thread to end.
    deaths: int = field(default=0, compare=False)


def count_useful_workers(turns: Sequence[Turn], spec: RecognizerSpec, most: int) -> int:
    """How many workers the turns can keep busy, up to `most`. Reads no more audio than it takes to know."""
    count = len(turns)
    for turn in turns:
        if count >= most or not spec.section_ms:
            break
        length, section = 0, spec.section_ms * SAMPLES_PER_MS
        # Unreadable audio is reported later, when that turn is replayed.
        with suppress(TracekitError, OSError), closing(read_blocks(turn.audio)) as blocks:
            for block in blocks:
                if count + (length := length + len(block)) // section >= most:
                    break
        count += length // section
    return min(count, most)


def _start(worker: Worker, tries: int) -> None:
    for _ in range(tries):
        try:
            if (problem := worker.start()) is None:
                return
            break
        except WorkerDied as death:
            problem = str(death)
    raise TracekitError(f"The recognizer did not start: {problem}")


def run_workers(turns: Sequence[Turn], workers: Sequence[Worker], tries: int) -> Results:
    """Replay the turns, with a thread for each worker that hands it the next turn, or the next section of a long one.

    Args:
        turns: The turns to replay.
        workers: Workers that have not been started. They are stopped when the generator ends or is closed.
        tries: A turn fails once this many workers have died while replaying it, or one section of it.
    """
    waiting: queue.PriorityQueue[_Job] = queue.PriorityQueue()
    inbox: queue.SimpleQueue[tuple[int, int, Any]] = queue.SimpleQueue()  # A turn, a section and the news of it.
    unfinished = {number: TurnProgress() for number in range(len(turns))}

    def post(job: _Job, news: object) -> None:
        inbox.put((job.turn, job.section, news))

    def serve(worker: Worker) -> None:
        try:
            _start(worker, tries)  # It takes no turn until it runs, because on a full cluster it may never start.
            while (job := waiting.get()).work is not None:
                if job.turn not in unfinished:  # Another of its sections has failed.
                    continue
                try:
                    post(job, outcome := worker.replay(job.work, partial(post, job)))
                    for number, section in enumerate(outcome.sections if isinstance(outcome, SplitTurn) else ()):
                        waiting.put(_Job(job.turn, number, section))
                except WorkerDied as death:
                    if job.deaths + 1 < tries:
                        waiting.put(replace(job, deaths=job.deaths + 1))
                    else:
                        post(job, Failure(str(death)))
                    _start(worker, tries)
        except Exception as error:
            post(_Job(-1), error)

    for number, turn in enumerate(turns):
        waiting.put(_Job(number, work=turn))
    try:
        for worker in workers:
            threading.Thread(target=serve, args=(worker,), daemon=True).start()
        yield from _collect(turns, unfinished, inbox)
    finally:
        for _ in workers:
            waiting.put(_Job(-1))
        for worker in workers:
            worker.stop()


def _collect(
    turns: Sequence[Turn], unfinished: dict[int, TurnProgress], inbox: "queue.SimpleQueue[tuple[int, int, Any]]"
) -> Results:
    """Turn the workers' news into results, removing each turn from `unfinished` as it gets one."""
    idle_at = time.monotonic() + IDLE_S
    while unfinished:
        if time.monotonic() >= idle_at:
            yield None
            idle_at = time.monotonic() + IDLE_S
        try:
            number, section, news = inbox.get(timeout=max(0, idle_at - time.monotonic()))
        except queue.Empty:
            continue
        if isinstance(news, Exception):
            raise news
        if progress := unfinished.get(number):
            before, result = progress.share, progress.note(section, news)
            if (gain := (progress.share if result is None else 1.0) - before) > 0:
                yield gain
            if result is not None:
                del unfinished[number]
                yield turns[number], result
                idle_at = time.monotonic() + IDLE_S
