"""A logistic regression on the frozen model's last state, stored as a rank-1 adapter on its output layer."""

from typing import Any

import numpy as np
import torch

from tracekit.models.causal_lm import Network
from tracekit.training.loop import Lessons
from tracekit.training.recipes import module_name, with_lora
from tracekit.util.log_odds import fit_logistic, log_loss
from tracekit.util.progress import progress

MOST_ROWS = 20_000  # Of each split. A probe is a quick look, and holds every state in memory.
PENALTIES = (100.0, 10.0, 1000.0)


@torch.no_grad()
def frozen_states(network: Network, lessons: Lessons) -> tuple[np.ndarray, np.ndarray]:
    """Each prompt's last state, and the log odds that the model gives it untrained."""
    states, log_odds = (
        np.empty((len(lessons.prompts), network.config.hidden_size), np.float32),
        np.empty(len(lessons.prompts)),
    )
    with progress("Reading", len(states)) as advance:
        for batch in network.batches(lessons.prompts):
            found = network.states(batch)
            states[batch.members], log_odds[batch.members] = (
                found.cpu().numpy(),
                network.log_odds(network.logits(found)).cpu().numpy(),
            )
            advance(len(batch.members))
    return states, log_odds


Sample = tuple[np.ndarray, np.ndarray, np.ndarray]  # States, fixed log odds to add to, and labels.


def probe_weights(training: Sample, validation: Sample) -> np.ndarray:
    """Under the penalty that does best on validation rows."""
    states, offset, labels = training
    scale = states.std(axis=0) + 1e-6
    fits = [fit_logistic(states / scale.astype(float), labels, penalty, offset) / scale for penalty in PENALTIES]
    return min(fits, key=lambda weights: log_loss(validation[0] @ weights + validation[1], validation[2]).sum())


def fit_probe(network: Network, training: Lessons, validation: Lessons) -> Any:
    model, readout, head = network.model, network.readout, network.model.get_output_embeddings()
    training, validation = training.sample(MOST_ROWS), validation.sample(MOST_ROWS)
    samples = [(*frozen_states(network, lessons), lessons.labels) for lessons in (training, validation)]
    # What the model makes of "yes" against "no" is noise and is taken back. Its odds of an end are a good start.
    prior = (
        (head.weight[readout.positive[0]] - head.weight[readout.negative[0]]).cpu().numpy() if readout.negative else 0
    )
    gain = network.logit_gain
    weights = (
        probe_weights(*((s, odds - gain * (s * prior).sum(axis=1), labels) for s, odds, labels in samples)) / gain
        - prior
    )
    adapted = with_lora(model, r=1, lora_alpha=1, target_modules=[module_name(model, head)])
    head = model.get_output_embeddings()
    head.lora_A["default"].weight.data[0] = torch.from_numpy(weights)
    head.lora_B["default"].weight.data[readout.positive[0]] = 1
    return adapted
