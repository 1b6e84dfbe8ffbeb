"""Probabilities and their log odds. SciPy has both functions, but a live app should not have to load it."""

from typing import Any

import numpy as np

EDGE = 1e-6  # Probabilities are kept this far from 0 and 1, so that their log odds are finite.


def sigmoid(log_odds: Any) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(log_odds, np.float64)))


def logit(probability: Any) -> np.ndarray:
    clipped = np.clip(probability, EDGE, 1 - EDGE)
    return np.log(clipped) - np.log1p(-clipped)
