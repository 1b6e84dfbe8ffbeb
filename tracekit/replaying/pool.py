"""Distribute turns among workers, local or on Ray. A worker that dies is restarted, and loses at most one turn."""

import queue
import threading
from collections import Counter
from collections.abc import Generator, Sequence
from typing import Protocol

from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.recognizers.base import RecognizerSpec, RecognizerUnusable, ReplaySettings
from tracekit.replaying.replay_turn import Failure, Outcome
from tracekit.traces import Trace

# Yields each turn with its result as it finishes. Yields None when idle, so that the caller can flush.
Results = Generator[tuple[Turn, Trace | Failure] | None, None, None]
IDLE_S = 1.0


class WorkerDied(Exception):
    """A worker's process ended before it answered."""


class Worker(Protocol):
    """A process with one recognizer. If it dies, `start` or `replay` raises WorkerDied, and it can be started again."""

    def start(self) -> str | None:
        """Build the recognizer. Return why that failed, if it did."""

    def replay(self, turn: Turn) -> Outcome: ...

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
    """Replay the turns, with a thread for each worker that hands it the next one.

    Args:
        turns: The turns to replay.
        workers: Workers that have not been started. They are stopped when the generator ends or is closed.
        tries: A turn fails once this many workers have died while replaying it.
    """
    waiting: queue.SimpleQueue[Turn | None] = queue.SimpleQueue()
    results: queue.SimpleQueue[tuple[Turn, Trace | Failure] | Exception] = queue.SimpleQueue()
    deaths, over = Counter[str](), threading.Event()

    def serve(worker: Worker) -> None:
        try:
            _start(worker, tries)  # It takes no turn until it runs, because on a full cluster it may never start.
            while (turn := waiting.get()) and not over.is_set():
                try:
                    result = worker.replay(turn)
                    results.put(result if isinstance(result, RecognizerUnusable) else (turn, result))
                except WorkerDied as death:
                    deaths[turn.id] += 1
                    if deaths[turn.id] < tries:
                        waiting.put(turn)
                    else:
                        results.put((turn, Failure(str(death))))
                    _start(worker, tries)
        except Exception as error:
            results.put(error)

    for turn in turns:
        waiting.put(turn)
    try:
        for worker in workers:
            threading.Thread(target=serve, args=(worker,), daemon=True).start()
        for _ in turns:
            try:
                result = results.get(timeout=IDLE_S)
            except queue.Empty:
                yield None
                result = results.get()
            if isinstance(result, Exception):
                raise result
            yield result
    finally:
        over.set()
        for worker in workers:
            waiting.put(None)
            worker.stop()
