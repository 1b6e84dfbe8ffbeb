"""Logistic regression on features of any scale, for probes, audio heads and combiners."""

import warnings
from typing import NamedTuple

import numpy as np

FEW_FEATURES = 50  # Up to here, Newton's method is the quicker solver.


class LinearModel(NamedTuple):
    weights: np.ndarray
    bias: float

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + self.bias


def fit_logistic(
    features: np.ndarray,
    labels: np.ndarray,
    penalty: float,
    has_bias: bool = True,
    row_weights: np.ndarray | None = None,
) -> LinearModel:
    """Fit on standardised features under an L2 penalty, and return weights for the features as they were given."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    centre = features.mean(axis=0) * has_bias
    scale = features.std(axis=0)
    scale[scale < 1e-6] = 1
    solver = "newton-cholesky" if features.shape[1] <= FEW_FEATURES else "lbfgs"
    regression = LogisticRegression(C=1 / penalty, solver=solver, fit_intercept=has_bias, max_iter=300)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit((features - centre) / scale, labels, row_weights)
    weights = regression.coef_[0] / scale
    return LinearModel(weights, float(regression.intercept_[0] - centre @ weights))
