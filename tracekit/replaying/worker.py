"""A worker process: builds one recognizer, then answers each turn with a trace or a complaint."""

import os
import pickle
import queue
import sys
import threading
from typing import Any, BinaryIO

from tracekit.corpus.turn import Turn
from tracekit.errors import one_line
from tracekit.recognizers.base import Recognizer, ReplaySettings, Unusable
from tracekit.recognizers.command import kill_children
from tracekit.replaying.replay_turn import replay_turn
from tracekit.traces import Trace


def attempt(turn: Turn, recognizer: Recognizer, settings: ReplaySettings) -> Trace | str | Unusable:
    """The turn's trace, or why it has none, or why no turn will have one."""
    try:
        return replay_turn(turn, recognizer, settings)
    except Unusable as error:
        return error
    except Exception as error:
        return one_line(error)


def _listen(source: BinaryIO, jobs: "queue.Queue[Any]") -> None:
    """The input closes when the parent ends, even by SIGKILL, and then no worker may linger."""
    try:
        while True:
            jobs.put(pickle.load(source))
    finally:
        kill_children(os.getpid())
        os._exit(0)


def main() -> None:
    source, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a recognizer prints must not land among the answers.
    jobs: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_listen, args=(source, jobs), daemon=True).start()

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
        answer(attempt(jobs.get(), recognizer, settings))


if __name__ == "__main__":
    main()
