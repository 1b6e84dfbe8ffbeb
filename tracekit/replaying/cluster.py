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
from tracekit.recognizers.base import Blueprint, ReplaySettings, Unusable, find_blueprint
from tracekit.recognizers.whisper.exact import WORKERS_PER_GPU
from tracekit.replaying.language import main_language
from tracekit.replaying.local import worker_environment
from tracekit.replaying.pool import Results, WorkerDied, run_workers
from tracekit.replaying.worker import attempt
from tracekit.traces import Trace

TRIES = 2  # A node that is taken away is no fault of the turn's.
CONNECT_S = 10


def _require_listener(address: str) -> None:
    """Ray itself keeps trying a wrong address for many minutes."""
    if address != "auto":
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.port:
            raise TracekitError("give HOST:PORT of a running cluster, or auto")
        socket.create_connection((place.hostname, place.port), CONNECT_S).close()


class Actor:
    """Lives on a node. It finds the model there, since the head may have neither a GPU nor the same cache."""

    def __init__(self, folder: str) -> None:
        with suppress(OSError):
            os.chdir(folder)  # Plug-ins and relative paths, on a shared file system.

    def describe(self, settings: ReplaySettings) -> Blueprint | str:
        try:
            return find_blueprint(settings)
        except Exception as error:
            return one_line(error)

    def build(self, settings: ReplaySettings, identity: dict[str, Any]) -> str | None:
        try:
            blueprint = find_blueprint(settings)
            if differing := [name for name, value in blueprint.identity.items() if identity.get(name) != value]:
                return f"the nodes differ in {', '.join(differing)}."
            self.settings, self.recognizer = settings, blueprint.build(0, 1)
        except Exception as error:
            return one_line(error)
        return None

    def main_language(self, sample: Sequence[Turn]) -> str | None:
        return main_language(sample, self.recognizer)

    def replay(self, turn: Turn) -> Trace | str | Unusable:
        return attempt(turn, self.recognizer, self.settings)


class RayWorker:
    def __init__(self, cluster: "Cluster", settings: ReplaySettings) -> None:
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
        return self.call("build", self._settings, dict(self._cluster.blueprint.identity))

    def replay(self, turn: Turn) -> Trace | str | Unusable:
        return self.call("replay", turn)

    def _kill(self) -> None:
        with self._starting:
            actor, self._actor = self._actor, None
            if actor:
                self._cluster.ray.kill(actor)

    def stop(self) -> None:
        self._stopped = True
        self._kill()


class Cluster:
    """By default a worker per CPU, or two per GPU where the recognizer is to run on them."""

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
            self._size(settings, workers)
            self.blueprint: Blueprint = self._ask_one("describe", settings)
            if isinstance(self.blueprint, str):
                raise TracekitError(self.blueprint)
            self._leave = stack.pop_all()

    def _size(self, settings: ReplaySettings, workers: int | None) -> None:
        resources = self.ray.cluster_resources()
        wants_gpus = settings.device == "cuda" or (settings.device, settings.recognizer) == ("auto", "whisper")
        gpus = int(resources.get("GPU", 0)) if wants_gpus else 0
        if settings.device == "cuda" and not gpus:
            raise TracekitError("--device cuda was asked for, and the Ray cluster has no GPU.")
        self._workers = workers
        self._capacity = WORKERS_PER_GPU * gpus or max(1, int(resources.get("CPU", 0)))
        # Rounded down to what Ray counts in, so that the shares of one GPU never add up to more than it.
        share = 10_000 // math.ceil((workers or self._capacity) / gpus) / 10_000 if gpus else 0
        self.actors = self.ray.remote(Actor).options(
            num_cpus=1, num_gpus=share, runtime_env={"env_vars": worker_environment(threads=1)}
        )

    def _ask_one(self, method: str, *arguments: object, built: bool = False) -> Any:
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
        return self._ask_one("main_language", sample, built=True)

    def replay(self, turns: Sequence[Turn], settings: ReplaySettings) -> Results:
        # A service's limit on connections holds however large the cluster is.
        default = self.blueprint.workers if self.blueprint.service else None
        count = min(self._workers or default or self._capacity, len(turns))
        return run_workers(turns, [RayWorker(self, settings) for _ in range(count)], TRIES)

    def close(self) -> None:
        self._leave.close()
