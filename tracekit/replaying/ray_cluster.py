"""Workers on a Ray cluster: one actor per recognizer. The command that started them writes the traces."""

import logging
import math
import os
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from typing import Any
from urllib.parse import urlsplit

from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError, missing_extra, one_line
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.recognizers.registry import find_recognizer
from tracekit.recognizers.whisper.exact import WORKERS_PER_GPU
from tracekit.replaying.language_detection import main_language
from tracekit.replaying.local_machine import worker_environment
from tracekit.replaying.pool import Results, WorkerDied, count_useful_workers, run_workers
from tracekit.replaying.replay_turn import Outcome, Report, Work, try_replay, unreported

TRIES = 2  # A worker may die because its node was removed, so its turn gets a second try.
CONNECT_S = 10


def _require_listener(address: str) -> None:
    """Raise if nothing listens at the address. Ray itself would keep trying for many minutes."""
    if address != "auto":
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.port:
            raise TracekitError("give HOST:PORT of a running cluster, or auto")
        socket.create_connection((place.hostname, place.port), CONNECT_S).close()


class Actor:
    """Runs on a node, and looks for the model there, since the head may have neither a GPU nor the same cache."""

    def __init__(self, folder: str) -> None:
        with suppress(OSError):
            os.chdir(folder)  # On a shared file system, plug-ins and relative paths then work as on the head.

    def describe(self, settings: ReplaySettings) -> RecognizerSpec | str:
        try:
            return find_recognizer(settings)
        except Exception as error:
            return one_line(error)

    def build(self, settings: ReplaySettings, identity: dict[str, Any]) -> str | None:
        try:
            spec = find_recognizer(settings)
            if differing := [name for name, value in spec.identity.items() if identity.get(name) != value]:
                return f"the nodes differ in {', '.join(differing)}."
            self.settings, self.recognizer = settings, spec.build(0, 1)
        except Exception as error:
            return one_line(error)
        return None

    def main_language(self, sample: Sequence[Turn]) -> str | None:
        return main_language(sample, self.recognizer)

    def replay(self, work: Work) -> Outcome:
        return try_replay(work, self.recognizer, self.settings, unreported)


class RayWorker:
    """The main process's handle on one actor."""

    def __init__(self, cluster: "RayCluster", settings: ReplaySettings) -> None:
        self._cluster, self._settings = cluster, settings
        self._actor: Any = None
        self._stopped, self._starting = False, threading.Lock()

    def call(self, method: str, *arguments: object) -> Any:
        ray = self._cluster.ray
        with self._starting:
            if self._stopped:
                raise WorkerDied("replay is over.")
            self._actor = self._actor or self._cluster.actors.remote(os.getcwd())
            answer = getattr(self._actor, method).remote(*arguments)
        try:
            return ray.get(answer)
        except ray.exceptions.RayError as error:
            self._kill()
            raise WorkerDied(f"the worker died ({one_line(error)[:200]}).") from None

    def start(self) -> str | None:
        return self.call("build", self._settings, dict(self._cluster.spec.identity))

    def replay(self, work: Work, report: Report) -> Outcome:
        return self.call("replay", work)  # An actor answers once, so progress moves by whole turns and sections.

    def _kill(self) -> None:
        with self._starting:
            actor, self._actor = self._actor, None
            if actor:
                self._cluster.ray.kill(actor)

    def stop(self) -> None:
        self._stopped = True
        self._kill()


class RayCluster:
    """The backend that runs workers on Ray: by default one per CPU, or two per GPU if the recognizer uses GPUs."""

    def __init__(self, address: str, settings: ReplaySettings, workers: int | None) -> None:
        try:
            import ray
        except ImportError:
            raise missing_extra("--ray", "ray") from None
        self.ray, self._settings = ray, settings
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its notices, and stdout is for results.
            if not ray.is_initialized():
                try:
                    _require_listener(address)
                    ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
                except Exception as error:
                    raise TracekitError(f"Cannot join Ray at {address} ({one_line(error)[:200]}).") from error
                stack.callback(ray.shutdown)
            self._choose_resources(settings, workers)
            self.spec: RecognizerSpec = self._call_on_one_actor("describe", settings)
            if isinstance(self.spec, str):
                raise TracekitError(self.spec)
            self._disconnect = stack.pop_all()

    def _choose_resources(self, settings: ReplaySettings, workers: int | None) -> None:
        resources = self.ray.cluster_resources()
        wants_gpus = settings.device == "cuda" or (settings.device, settings.recognizer) == ("auto", "whisper")
        gpus = int(resources.get("GPU", 0)) if wants_gpus else 0
        if settings.device == "cuda" and not gpus:
            raise TracekitError("--device cuda was asked for, and the Ray cluster has no GPU.")
        self._workers = workers
        self._capacity = WORKERS_PER_GPU * gpus or max(1, int(resources.get("CPU", 0)))
        # Ray counts in ten-thousandths. Rounding down keeps the shares of one GPU from adding up to more than 1.
        share = 10_000 // math.ceil((workers or self._capacity) / gpus) / 10_000 if gpus else 0
        self.actors = self.ray.remote(Actor).options(
            num_cpus=1, num_gpus=share, runtime_env={"env_vars": worker_environment(threads=1)}
        )

    def _call_on_one_actor(self, method: str, *arguments: object, built: bool = False) -> Any:
        worker = RayWorker(self, self._settings)
        try:
            if built and (problem := worker.start()):
                raise WorkerDied(problem)
            return worker.call(method, *arguments)
        except WorkerDied as death:
            raise TracekitError(f"The recognizer did not start on Ray: {death}") from None
        finally:
            worker.stop()

    def main_language(self, sample: Sequence[Turn]) -> str | None:
        return self._call_on_one_actor("main_language", sample, built=True)

    def replay(self, turns: Sequence[Turn], settings: ReplaySettings) -> Results:
        # A service's limit on connections holds however large the cluster is.
        default = self.spec.workers if self.spec.service else None
        count = count_useful_workers(turns, self.spec, self._workers or default or self._capacity)
        return run_workers(turns, [RayWorker(self, settings) for _ in range(count)], TRIES)

    def close(self) -> None:
        self._disconnect.close()
