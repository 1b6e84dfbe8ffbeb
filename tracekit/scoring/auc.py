"""The area under the ROC curve. scikit-learn's has no strata, and takes a second to import."""

import numpy as np


def auc(scores: np.ndarray, is_positive: np.ndarray, strata: np.ndarray | None = None) -> float | None:
    """How often a positive outscores a negative, ties counting half. With strata, only pairs inside one."""
    strata = np.zeros(len(scores), np.int64) if strata is None else strata
    width = len(scores) + 1
    keys = strata * width + np.unique(scores, return_inverse=True)[1]
    negatives, positives, floor = np.sort(keys[~is_positive]), keys[is_positive], strata[is_positive] * width
    first, last = np.searchsorted(negatives, floor), np.searchsorted(negatives, floor + width)
    beaten = (
        np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    ) / 2 - first
    pairs = (last - first).sum()
    return float(beaten.sum() / pairs) if pairs else None
