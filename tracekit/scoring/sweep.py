"""Every two-step policy of a grid at once, for eot-bench's figures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracekit.scoring.steps import Steps


class Sweep(NamedTuple):
    """Cut-off pauses and mean latency at the ends, by delay, timeout and threshold."""

    cutoffs: np.ndarray
    latency_ms: np.ndarray
    pauses: int


def sweep(steps: Steps, thresholds: np.ndarray, delays_ms: Sequence[int], timeouts_ms: Sequence[int]) -> Sweep:
    """Every policy of the grid, in time that does not grow with the number of (ascending) thresholds.

    A step's level is the number of thresholds that it is above. In a pause only the highest level
    after the delay counts. At an end, each step that sets a new high brings the fire forward for the
    thresholds between the old high and its own.
    """
    silences, levels = steps.silences, len(thresholds) + 1
    level = np.searchsorted(thresholds, steps.probability, side="left")
    is_pause, is_end, timeouts = silences.is_pause, silences.is_end, np.array(timeouts_ms)
    ends = max(1, is_end.sum())
    # The first timeout that a pause does not outlast; every earlier one cuts it off.
    survives_from = np.searchsorted(timeouts, silences.length_ms[is_pause], side="left")
    cutoffs, latencies = [], []
    for delay_ms in delays_ms:
        live = steps.end_ms > delay_ms
        silence, start_ms = steps.silence[live], np.maximum(steps.start_ms[live], delay_ms)
        high = np.maximum.accumulate(silence * levels + level[live]) - silence * levels
        peak = np.zeros(len(is_pause), np.int64)
        np.maximum.at(peak, silence, high)
        spared = _table(survives_from, peak[is_pause], len(timeouts), levels).cumsum(axis=0).cumsum(axis=1)
        cutoffs.append(is_pause.sum() - spared[:-1, :-1])

        before = np.where(np.diff(silence, prepend=-1) == 0, np.roll(high, 1), 0)
        rises = (high > before) & is_end[silence]
        in_time_from = np.searchsorted(timeouts, start_ms[rises], side="left")
        fired, fired_ms = (
            (
                _table(in_time_from, before[rises], len(timeouts), levels, weights)
                - _table(in_time_from, high[rises], len(timeouts), levels, weights)
            )
            .cumsum(axis=0)
            .cumsum(axis=1)[:-1, :-1]
            for weights in (None, start_ms[rises])
        )
        latencies.append((fired_ms + (ends - fired) * timeouts[:, None]) / ends)
    return Sweep(np.array(cutoffs), np.array(latencies), int(is_pause.sum()))


def _table(
    rows: np.ndarray, columns: np.ndarray, timeouts: int, levels: int, weights: np.ndarray | None = None
) -> np.ndarray:
    return np.bincount(rows * levels + columns, weights, (timeouts + 1) * levels).reshape(-1, levels)
