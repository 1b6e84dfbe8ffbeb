"""The program that a local worker runs. `LocalWorker` talks to it in pickles, over its standard input and output.

It receives `sys.path` and then what it needs to build the recognizer, and answers None or why that failed.
After that it answers each piece of `Work` with an `Outcome`. Before the outcome, it may send the share that is done.
"""

import os
import pickle
import queue
import sys
import threading
import time
from typing import Any, BinaryIO

from tracekit.errors import one_line
from tracekit.replaying.replay_turn import try_replay
from tracekit.util.processes import kill_children

REPORT_EVERY_S = 1.0


def _receive(source: BinaryIO, jobs: "queue.Queue[Any]") -> None:
    """Queue the parent's messages. The input closes when the parent ends, even by SIGKILL, and then we exit at once."""
    try:
        while True:
            jobs.put(pickle.load(source))
    finally:
        kill_children(os.getpid())
        os._exit(0)


def main() -> None:
    source, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a recognizer prints goes to stderr, so that it cannot corrupt the answers.
    jobs: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_receive, args=(source, jobs), daemon=True).start()

    def answer(value: object) -> None:
        pickle.dump(value, answers)
        answers.flush()

    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported >= REPORT_EVERY_S:
            answer(share)
            reported = time.monotonic()

    sys.path[:] = jobs.get()
    try:
        build, settings, worker, threads = pickle.loads(jobs.get())
        recognizer = build(worker, threads)
    except Exception as error:
        answer(one_line(error))
        os._exit(1)
    answer(None)
    while True:
        work, reported = jobs.get(), time.monotonic()
        answer(try_replay(work, recognizer, settings, report))


if __name__ == "__main__":
    main()
