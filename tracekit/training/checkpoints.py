"""Save the state of training as safetensors, so that a killed run can resume."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from tracekit.errors import TracekitError, one_line
from tracekit.util.files import atomic_file
from tracekit.util.progress import log

SAVE_EVERY_S = 5
SAVING_SHARE = 0.03  # The most of the time that saving may take. A whole model with its optimizer is gigabytes.


@dataclass(slots=True)
class State:
    """How far training has come, and the weights with the lowest validation loss so far."""

    step: int = 0
    best_step: int | None = None
    best_loss: float | None = None
    best: dict[str, Tensor] = field(default_factory=dict)

    def keep_if_best(self, loss: float, weights: dict[str, Tensor]) -> None:
        if self.best_loss is None or loss < self.best_loss:
            self.best_step, self.best_loss = self.step, loss
            self.best = {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}


class Checkpoints:
    def __init__(self, path: Path | None, job: str) -> None:
        """`job` is a digest of all that decides the result: another job's checkpoint is not resumed."""
        self._path, self._job, self._due = path, job, time.monotonic() + SAVE_EVERY_S

    def resume(self, weights: dict[str, Tensor], optimizer: torch.optim.Optimizer) -> State:
        if not self._path or not self._path.exists():
            return State()
        with safe_open(self._path, "pt") as file:
            if file.metadata()["job"] != self._job:
                return State()
            state = State(*json.loads(file.metadata()["state"]))
            moments: dict[int, dict[str, Tensor]] = {}
            numbers = {name: number for number, name in enumerate(weights)}
            for key in file.keys():  # noqa: SIM118
                role, name = key.split(":", 1)
                if role == "weight":
                    weights[name].data.copy_(file.get_tensor(key))
                elif role == "best":
                    state.best[name] = file.get_tensor(key).clone()
                else:
                    moments.setdefault(numbers[name], {})[role] = file.get_tensor(key).clone()
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        log.info("Resuming after step %d.", state.step)
        return state

    def save_if_due(self, state: State, weights: dict[str, Tensor], optimizer: torch.optim.Optimizer) -> None:
        if not self._path or (started := time.monotonic()) < self._due:
            return
        tensors = {f"best:{name}": weight for name, weight in state.best.items()}
        for name, weight in weights.items():
            tensors |= {
                f"{role}:{name}": value for role, value in {"weight": weight.data, **optimizer.state[weight]}.items()
            }
        metadata = {"job": self._job, "state": json.dumps([state.step, state.best_step, state.best_loss])}
        try:
            with atomic_file(self._path, "checkpoint") as draft:
                save_file(tensors, draft, metadata)
        except SafetensorError as error:
            raise TracekitError(f"Cannot write {self._path} ({one_line(error)}).") from None
        self._due = time.monotonic() + max(SAVE_EVERY_S, (time.monotonic() - started) / SAVING_SHARE)
