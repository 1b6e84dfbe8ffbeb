"""A logistic regression on the frozen model's last state, stored as a rank-1 adapter on its output layer."""

from typing import Any

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from tracekit.models.causal_lm import CausalLM
from tracekit.training.loop import EncodedRows
from tracekit.training.recipes import module_name, with_lora
from tracekit.util.log_odds import sigmoid
from tracekit.util.progress import progress
from tracekit.util.regression import fit_logistic

MOST_ROWS = 20_000  # Of each split. A probe is a quick look, and holds every state in memory.
PENALTIES = (100.0, 10.0, 1000.0)


@torch.no_grad()
def frozen_states(network: CausalLM, encoded: EncodedRows) -> tuple[np.ndarray, np.ndarray]:
    """Each prompt's last state, and the log odds that the model gives it untrained."""
    states, log_odds = (
        np.empty((len(encoded.prompts), network.config.hidden_size), np.float32),
        np.empty(len(encoded.prompts)),
    )
    with progress("Reading", len(states)) as advance:
        for batch in network.batches(encoded.prompts):
            found = network.states(batch)
            states[batch.indices], log_odds[batch.indices] = (
                found.cpu().numpy(),
                network.log_odds(network.logits(found)).cpu().numpy(),
            )
            advance(len(batch.indices))
    return states, log_odds


def _best_weights(
    states: np.ndarray, training: EncodedRows, held_out: np.ndarray, validation: EncodedRows
) -> np.ndarray:
    """Under the penalty that does best on the held-out rows. An adapter has no bias, so the regression has none."""

    def fit(penalty: float) -> np.ndarray:
        return fit_logistic(states, training.labels, penalty, has_bias=False, row_weights=training.weights).weights

    def loss(weights: np.ndarray) -> float:
        return log_loss(validation.labels, sigmoid(held_out @ weights), sample_weight=validation.weights, labels=[0, 1])

    return min(map(fit, PENALTIES), key=loss) if validation.prompts else fit(PENALTIES[0])


def fit_probe(network: CausalLM, training: EncodedRows, validation: EncodedRows) -> Any:
    """The model with an adapter that makes its log odds those of the regression."""
    model, readout, head = network.model, network.readout, network.model.get_output_embeddings()
    training, validation = training.sample(MOST_ROWS), validation.sample(MOST_ROWS)
    (states, untrained_odds), (held_out, _) = frozen_states(network, training), frozen_states(network, validation)
    wanted = _best_weights(states, training, held_out, validation)
    # The adapter adds to the untrained log odds, so it takes those back: exactly where they are a difference of two
    # logits, and by least squares where the end token competes with all others.
    if readout.negative:
        untrained = (
            head.weight[readout.positive[0]] - head.weight[readout.negative[0]]
        ).cpu().numpy() * network.logit_gain
    else:
        untrained = Ridge(fit_intercept=False).fit(states.astype(np.float64), untrained_odds).coef_
    weights = (wanted - untrained) / network.logit_gain
    adapted = with_lora(model, r=1, lora_alpha=1, target_modules=[module_name(model, head)])
    head = model.get_output_embeddings()
    head.lora_A["default"].weight.data[0] = torch.from_numpy(weights)
    head.lora_B["default"].weight.data[readout.positive[0]] = 1
    return adapted
