"""The program that a local worker runs. `LocalWorker` talks to it in pickles, over its standard input and output.

It receives `sys.path` and then what it needs to build the recognizer, and answers None or why that failed.
After that it answers each turn with an `Outcome`.
"""

import os
import pickle
import queue
import sys
import threading
from typing import Any, BinaryIO

from tracekit.errors import one_line
from tracekit.replaying.replay_turn import try_replay_turn
from tracekit.util.processes import kill_children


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

    sys.path[:] = jobs.get()
    try:
        build, settings, worker, threads = pickle.loads(jobs.get())
        recognizer = build(worker, threads)
    except Exception as error:
        answer(one_line(error))
        os._exit(1)
    answer(None)
    while True:
        answer(try_replay_turn(jobs.get(), recognizer, settings))


if __name__ == "__main__":
    main()
