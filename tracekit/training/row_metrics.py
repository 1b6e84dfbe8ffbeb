"""A text model's accuracy on labelled rows, and a threshold for when there are no traces to tune a policy on."""

from typing import Any

import numpy as np

from tracekit.scoring.auc import auc

EVEN_ODDS = 0.5


def equal_cost_threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The threshold with the fewest wrong rows; of several, the nearest to even odds."""
    distinct = np.unique(probabilities)
    candidates = np.append((distinct[:-1] + distinct[1:]) / 2, EVEN_ODDS)
    missed, passed = (np.searchsorted(np.sort(probabilities[labels == value]), candidates, "right") for value in (1, 0))
    return float(candidates[np.lexsort((abs(candidates - EVEN_ODDS), missed - passed))[0]])


def row_measures(probabilities: np.ndarray, labels: np.ndarray, threshold: float) -> dict[str, Any] | None:
    """Accuracy, precision and recall at the threshold, and the AUC. None if there are no rows."""
    if not len(labels):
        return None
    fired, finished = probabilities > threshold, labels == 1
    return {
        "rows": len(labels),
        "accuracy": float(np.mean(fired == finished)),
        "precision": float(finished[fired].mean()) if fired.any() else None,
        "recall": float(fired[finished].mean()) if finished.any() else None,
        "auc": auc(probabilities, finished),
    }
