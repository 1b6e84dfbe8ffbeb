"""Logistic regression by Newton's method, for fusions and probes."""

import numpy as np

EDGE = 1e-6


def sigmoid(log_odds: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(log_odds, np.float64)))


def logit(probability: np.ndarray) -> np.ndarray:
    clipped = np.clip(probability, EDGE, 1 - EDGE)
    return np.log(clipped) - np.log1p(-clipped)


def log_loss(log_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(labels, -log_odds, log_odds))


def fit_logistic(
    features: np.ndarray, labels: np.ndarray, penalty: float, offset: np.ndarray | float = 0.0
) -> np.ndarray:
    """The weights for which `features @ weights + offset` is the best log odds, under an L2 penalty."""

    def cost(weights: np.ndarray) -> float:
        return log_loss(features @ weights + offset, labels).sum() + penalty * weights @ weights / 2

    weights = np.zeros(features.shape[1])
    for _ in range(50):
        predicted = sigmoid(features @ weights + offset)
        gradient = features.T @ (predicted - labels) + penalty * weights
        scaled = features * np.sqrt(predicted * (1 - predicted))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + penalty * np.eye(len(weights)), gradient)
        if gradient @ step < 1e-6 * len(labels):
            break
        before = cost(weights)
        while cost(weights - step) > before:
            step /= 2
        weights -= step
    return weights
