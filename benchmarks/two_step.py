"""Tune a threshold, a delay and a timeout, to show what a graded policy gains over two waits."""

import numpy as np

from tracekit.defaults import DELAY_MS, LONGEST_PAUSE_MS
from tracekit.policy import Policy
from tracekit.scoring.fires import candidate_thresholds
from tracekit.scoring.pause_sample import PauseSample
from tracekit.scoring.policy_search import FEWEST_PAUSES_TO_TUNE, PolicySearch
from tracekit.scoring.steps import Steps
from tracekit.scoring.sweep import sweep

DELAYS_MS = range(DELAY_MS, 2001, 100)
TIMEOUTS_MS = range(DELAY_MS, LONGEST_PAUSE_MS + 1, 100)
MARGIN = 1.25  # In standard errors. Three free numbers fit their own pauses more closely than a graded policy does.


def tune_two_step(steps: Steps, chosen: np.ndarray, group: np.ndarray, budget: float) -> Policy:
    """The quickest two-step policy that is expected to cut off at most the share `budget` of new speakers' pauses.

    Args:
        steps: The probabilities.
        chosen: A mask of the silences to tune on, with at least one pause and one end.
        group: For each silence, a number for its speaker.
        budget: From 0 to 1.
    """
    never = np.full(len(chosen), np.inf)
    search = PolicySearch(steps, never, chosen)
    if search.pauses < FEWEST_PAUSES_TO_TUNE:
        return search.cautious()
    sample = PauseSample.of(steps, never, chosen).steps
    thresholds = candidate_thresholds(sample.probability)
    grid = sweep(sample, thresholds, DELAYS_MS, TIMEOUTS_MS)

    def quickest(allowed: float) -> Policy:
        latency_ms = np.where(grid.cutoffs <= max(0, allowed), grid.latency_ms, np.inf)
        delay, timeout, threshold = map(int, np.unravel_index(np.argmin(latency_ms), latency_ms.shape))
        if DELAYS_MS[delay] >= TIMEOUTS_MS[timeout] or thresholds[threshold] >= 1:
            return Policy.timer(TIMEOUTS_MS[timeout])
        return Policy(float(thresholds[threshold]), DELAYS_MS[delay], TIMEOUTS_MS[timeout])

    expected = budget * search.pauses
    return quickest(expected - 1 - MARGIN * search.standard_error(quickest(expected), budget, group))
