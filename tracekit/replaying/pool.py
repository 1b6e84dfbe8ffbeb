"""Hand turns to workers, wherever they run. One that dies costs at most the turn that it held."""

import queue
import threading
from collections import Counter
from collections.abc import Generator, Sequence
from typing import Protocol

from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.recognizers.base import Unusable
from tracekit.traces import Trace

# Each turn with its trace, or why it has none. None tells of a lull, in which to store what has come.
Results = Generator[tuple[Turn, Trace | str] | None, None, None]
LULL_S = 1.0


class WorkerDied(Exception):
    pass


class Worker(Protocol):
    """`start` and `replay` raise WorkerDied, after which it can be started again."""

    def start(self) -> str | None:
        """Build the recognizer. Return why that failed, if it did."""

    def replay(self, turn: Turn) -> Trace | str | Unusable: ...

    def stop(self) -> None:
        """For good, and from any thread."""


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
    """A turn is given up when `tries` workers have died holding it."""
    waiting: queue.SimpleQueue[Turn | None] = queue.SimpleQueue()
    results: queue.SimpleQueue[tuple[Turn, Trace | str] | Exception] = queue.SimpleQueue()
    deaths, over = Counter[str](), threading.Event()

    def serve(worker: Worker) -> None:
        try:
            _start(worker, tries)  # Before it takes a turn: on a full cluster it may never get to start.
            while (turn := waiting.get()) and not over.is_set():
                try:
                    result = worker.replay(turn)
                    results.put(result if isinstance(result, Unusable) else (turn, result))
                except WorkerDied as death:
                    deaths[turn.id] += 1
                    if deaths[turn.id] < tries:
                        waiting.put(turn)
                    else:
                        results.put((turn, str(death)))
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
                result = results.get(timeout=LULL_S)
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
