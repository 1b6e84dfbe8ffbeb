"""Workers on this machine, each a plain subprocess that runs `worker_process`.

The usual process pools do not fit. Those of multiprocessing run the caller's script again in each worker, and
cannot give each worker the environment that it needs before NumPy loads. loky's workers outlive a parent that is
killed, and import modules from the current folder in place of the standard library's.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

from tracekit.corpus.turn import Turn
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.recognizers.registry import find_recognizer
from tracekit.replaying.language_detection import main_language
from tracekit.replaying.pool import Results, WorkerDied, count_useful_workers, run_workers
from tracekit.replaying.replay_turn import Outcome, Report, Work
from tracekit.util.machine import count_cores
from tracekit.util.processes import kill_children


def worker_environment(threads: int) -> dict[str, str]:
    """The environment variables for a worker with that many threads, on this machine or on a cluster."""
    blas = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or str(count_cores())
    return {
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "OMP_WAIT_POLICY": "passive",  # Threads that busy-wait become very slow when the cores are shared.
        # NumPy's thread count affects the last bits of faster-whisper's log-mel, which with int8 can change a word.
        # So every worker gets this process's count, whatever its share of the cores. The threads sleep when idle.
        "OPENBLAS_NUM_THREADS": blas,
        "OPENBLAS_THREAD_TIMEOUT": "4",
        # Otherwise glibc frees Whisper's buffers after every layer, and page faults take a third of the time.
        "MALLOC_MMAP_THRESHOLD_": str(2**30),
        "MALLOC_TRIM_THRESHOLD_": str(2**30),
        "MALLOC_ARENA_MAX": "1",  # Other arenas cannot keep a buffer of over 64 MB.
        # Each partial streams all the weights through the CPU, which is quicker from huge pages. A later setting wins.
        "GLIBC_TUNABLES": ":".join(filter(None, ["glibc.malloc.hugetlb=1", os.environ.get("GLIBC_TUNABLES")])),
    }


class LocalWorker:
    """The main process's handle on one worker process."""

    def __init__(self, spec: RecognizerSpec, settings: ReplaySettings, number: int, threads: int) -> None:
        self._set_up = pickle.dumps((spec.build, settings, number, threads))
        self._environment = os.environ | worker_environment(threads)
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped, self._starting = False, threading.Lock()

    def start(self) -> str | None:
        with self._starting:
            if self._stopped:
                return "replay is over."
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tracekit.replaying.worker_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._environment,
                start_new_session=True,  # Only the parent gets Ctrl-C. It stores what is done and stops the workers.
            )
        return self._ask(sys.path, self._set_up)

    def replay(self, work: Work, report: Report) -> Outcome:
        answer = self._ask(work)
        while isinstance(answer, float):
            report(answer)
            answer = self._ask()
        return answer

    def _ask(self, *messages: object) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            for message in messages:
                pickle.dump(message, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            self._kill()
            code = process.wait()
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise WorkerDied(f"the worker died ({cause}).") from None

    def _kill(self) -> None:
        if process := self._process:
            if process.poll() is None:
                kill_children(process.pid)
                process.kill()
            with suppress(OSError), process:
                pass

    def stop(self) -> None:
        with self._starting:
            self._stopped = True
        self._kill()


class LocalMachine:
    """The backend that runs workers on this machine."""

    def __init__(self, settings: ReplaySettings, workers: int | None) -> None:
        self.spec, self._workers = find_recognizer(settings), workers

    def main_language(self, sample: Sequence[Turn]) -> str | None:
        return main_language(sample, self.spec.build(0, count_cores()))

    def replay(self, turns: Sequence[Turn], settings: ReplaySettings) -> Results:
        """By default one worker per core, as far as memory allows. Spare cores become threads."""
        fitting = max(1, psutil.virtual_memory().available // self.spec.worker_bytes)
        most = self._workers or self.spec.workers or min(count_cores(), fitting)
        count = count_useful_workers(turns, self.spec, most)
        threads = max(1, count_cores() // count)
        workers = [LocalWorker(self.spec, settings, number, threads) for number in range(count)]
        return run_workers(turns, workers, tries=1)

    def close(self) -> None:
        pass
