"""The three recipes' settings, and what each method makes trainable."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

from tracekit.errors import require_choice, require_range
from tracekit.models.text_config import Readout, TextConfig

METHODS = ("lora", "full", "probe")
LORA_RANK = 16
MOST_ROWS = 22_400  # Unless the epochs are given. On a large dataset, further rows cost minutes and gained no latency.
LEARNING_RATES = {"lora": 7e-4, "full": 2e-5, "probe": 0.0}


@dataclass(frozen=True, slots=True)
class Recipe:
    method: str
    epochs: int
    batch_size: int
    max_tokens: int


RECIPE_SETTINGS = {
    "yes-no": Recipe("lora", epochs=2, batch_size=32, max_tokens=256),
    "decision-tokens": Recipe("full", epochs=3, batch_size=32, max_tokens=512),
    "eos": Recipe("lora", epochs=2, batch_size=64, max_tokens=256),
}


@dataclass(frozen=True, slots=True)
class Schedule:
    method: str
    epochs: int
    learning_rate: float
    batch_size: int
    seed: int = 0
    most_steps: int | None = None  # Ends training before the last epoch is over.

    def __post_init__(self) -> None:
        require_range("--epochs", self.epochs, 1)
        require_range("--learning-rate", self.learning_rate, 0, 1)
        require_range("--batch-size", self.batch_size, 1)
        require_range("--seed", self.seed, 0, 2**32)


def make_schedule(
    recipe: str,
    method: str | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> Schedule:
    require_choice("--recipe", recipe, tuple(RECIPE_SETTINGS))
    method = method or RECIPE_SETTINGS[recipe].method
    require_choice("--method", method, METHODS)
    settings = RECIPE_SETTINGS[recipe]
    schedule = Schedule(
        method,
        settings.epochs if epochs is None else epochs,
        LEARNING_RATES[method] if learning_rate is None else learning_rate,
        settings.batch_size if batch_size is None else batch_size,
        seed,
    )
    return replace(schedule, most_steps=math.ceil(MOST_ROWS / schedule.batch_size)) if epochs is None else schedule


def module_name(model: Any, module: Any) -> str:
    return next(name for name, each in model.named_modules() if each is module)


def with_lora(model: Any, **settings: Any) -> Any:
    from peft import LoraConfig, get_peft_model

    with warnings.catch_warnings(action="ignore"):
        return get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **settings))


def make_trainable(model: Any, config: TextConfig, readout: Readout) -> Any:
    if config.method == "full":
        return model.requires_grad_(True)
    new_rows = None
    if config.recipe == "decision-tokens":  # Added tokens mean nothing until their rows are trained.
        embeddings, head = model.get_input_embeddings(), model.get_output_embeddings()
        layer = embeddings if embeddings.weight is head.weight else head
        new_rows = {module_name(model, layer): readout.positive + readout.negative}
    return with_lora(
        model, r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear", trainable_token_indices=new_rows
    )
