"""The training loop of every recipe."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tracekit.errors import TracekitError
from tracekit.models.causal_lm import CausalLM
from tracekit.models.packing import Batch, Prompt
from tracekit.training.checkpoints import Checkpoints, State
from tracekit.training.recipes import Schedule
from tracekit.util.progress import log, progress

NEIGHBOURS = 8  # Rows are shuffled in groups of this many that start alike, so that their prefix is computed once.
VALIDATIONS = 6
VALIDATION_ROWS = 1000
WARM_UP_SHARE = 0.06


class EncodedRows(NamedTuple):
    prompts: list[Prompt]
    labels: np.ndarray
    targets: np.ndarray  # For the eos recipe, the next word's token; -1 where only the label is known.
    weights: np.ndarray

    def take(self, rows: Sequence[int]) -> "EncodedRows":
        return EncodedRows([self.prompts[row] for row in rows], *(column[rows] for column in self[1:]))

    def sample(self, most: int) -> "EncodedRows":
        return self.take(np.random.default_rng(0).permutation(len(self.labels))[:most].tolist())


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def precision(network: CausalLM) -> AbstractContextManager[Any]:
    return torch.autocast(network.device.type, torch.bfloat16, enabled=has_bfloat16(network.device))


def _summed_loss(network: CausalLM, batch: Batch, encoded: EncodedRows) -> Tensor:
    """Cross-entropy of the one token after each prompt."""
    with precision(network):
        logits = network.logits(network.states(batch))
    labels, targets, weights = (torch.as_tensor(each[batch.indices], device=network.device) for each in encoded[1:])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        network.log_odds(logits), labels.float(), reduction="none"
    )
    if not network.readout.negative:
        word_loss = torch.nn.functional.cross_entropy(logits, targets.clamp(min=0), reduction="none")
        loss = torch.where(targets >= 0, word_loss, loss)
    return (loss * weights).sum()


def batch_rows(prompts: Sequence[Prompt], schedule: Schedule) -> list[np.ndarray]:
    """The rows of every step. Each epoch has every row once."""
    alphabetical = np.array(sorted(range(len(prompts)), key=prompts.__getitem__))
    random, steps = np.random.default_rng(schedule.seed), []
    for _ in range(schedule.epochs):
        groups = np.split(alphabetical, range(random.integers(1, NEIGHBOURS + 1), len(prompts), NEIGHBOURS))
        order = np.concatenate([groups[index] for index in random.permutation(len(groups))])
        steps += np.array_split(order, math.ceil(len(order) / schedule.batch_size))
    return steps[: schedule.most_steps]


@torch.no_grad()
def _validation_loss(network: CausalLM, encoded: EncodedRows) -> float:
    decisions = encoded._replace(targets=np.full(len(encoded.labels), -1))  # Scores the label, not the next word.
    total = sum(_summed_loss(network, batch, decisions).item() for batch in network.batches(encoded.prompts))
    return total / len(encoded.labels)


def _lora_forward(layer: Any, x: Tensor) -> Tensor:
    """What PEFT computes for one adapter without dropout, with half as many passes over the activations."""
    base = layer.get_base_layer()
    flat = x.reshape(-1, x.shape[-1]).to(base.weight.dtype)
    down, up = layer.lora_A["default"], layer.lora_B["default"]
    return torch.addmm(base(flat), down(flat), up.weight.T, alpha=layer.scaling["default"]).view(*x.shape[:-1], -1)


def _make_quicker(network: CausalLM) -> None:
    from peft.tuners.lora import Linear as LoraLinear

    for module in network.body.modules():
        if type(module) is LoraLinear and type(module.get_base_layer()) is torch.nn.Linear:
            module.forward = partial(_lora_forward, module)
    if has_bfloat16(network.device):  # Frozen weights are cast once, not at every step.
        for weight in network.body.parameters():
            if not weight.requires_grad:
                weight.data = weight.data.bfloat16()
    if network.device.type == "cpu":  # On rows this short, the fused kernel's backward pass is the slower one.
        network.body.set_attn_implementation("eager")


def fit(
    network: CausalLM, training: EncodedRows, validation: EncodedRows, schedule: Schedule, checkpoints: Checkpoints
) -> State:
    """Train, and leave the weights at the best validation loss. Dropout stays off, so a resumed run is the same run."""
    trainable = {name: weight for name, weight in network.model.named_parameters() if weight.requires_grad}
    _make_quicker(network)
    optimizer = torch.optim.AdamW(trainable.values(), schedule.learning_rate, weight_decay=0.0, fused=True)
    steps = batch_rows(training.prompts, schedule)
    validation = validation.sample(VALIDATION_ROWS)
    # Before every row has been seen once there is no overfitting, and a lower loss would only be luck.
    first = min(len(steps), math.ceil(len(training.prompts) / schedule.batch_size))
    validate_at = {max(first, math.ceil(len(steps) * (part + 1) / VALIDATIONS)) for part in range(VALIDATIONS)}
    state = checkpoints.resume(trainable, optimizer)
    with progress("Training", len(steps), state.step) as advance:
        for rows in steps[state.step :]:
            rise, fall = (state.step + 1) / max(1, WARM_UP_SHARE * len(steps)), 1 - state.step / len(steps)
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * min(rise, fall)
            encoded = training.take(rows.tolist())
            for batch in network.batches(encoded.prompts):
                (_summed_loss(network, batch, encoded) / len(rows)).backward()
            if not torch.nn.utils.clip_grad_norm_(trainable.values(), 1.0, foreach=True).isfinite():
                raise TracekitError(f"Training diverged at step {state.step + 1}. Lower --learning-rate.")
            optimizer.step()
            optimizer.zero_grad()
            state.step += 1
            if state.step in validate_at and validation.prompts:
                loss = _validation_loss(network, validation)
                log.info("Step %d of %d: validation loss %.3f", state.step, len(steps), loss)
                state.keep_if_best(loss, trainable)
            checkpoints.save_if_due(state, trainable, optimizer)
            advance(1)
    for name, weight in state.best.items():
        trainable[name].data.copy_(weight)
    return state
