"""The combiner: one probability from the members' answers and the turn's timing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracekit.audio.vad import SHORTEST_GAP_MS
from tracekit.traces import Span
from tracekit.util.log_odds import logit, sigmoid

TIMING = ("last_stretch", "speech_so_far", "gaps_so_far", "longest_gap")
MAX_LOG_ODDS = 7  # Keeps a member that only says 0 or 1 from drowning the others.


@dataclass(frozen=True, slots=True)
class Combiner:
    """A logistic regression. Its weights are named after members and after the features in `TIMING`."""

    weights: Mapping[str, float]
    bias: float = 0.0

    def probability(self, features: Mapping[str, Any]) -> np.ndarray:
        """From a number, or an array of them, for each name."""
        return sigmoid(self.bias + sum(weight * features[name] for name, weight in self.weights.items()))


def member_feature(probability: Any) -> np.ndarray:
    return np.clip(logit(probability), -MAX_LOG_ODDS, MAX_LOG_ODDS)


def speech_timings(speech: Iterable[Span]) -> Iterator[tuple[float, float, int, float]]:
    """The values of `TIMING` at the end of each stretch of speech, in tenths of a second but for the count of gaps.

    Very short gaps count as speech.
    """
    stretch_ms = total_ms = gaps = longest_gap_ms = 0
    previous_end_ms = None
    for start_ms, end_ms in speech:
        if previous_end_ms is not None and start_ms - previous_end_ms < SHORTEST_GAP_MS:
            start_ms = previous_end_ms
        elif previous_end_ms is not None:
            stretch_ms, gaps, longest_gap_ms = 0, gaps + 1, max(longest_gap_ms, start_ms - previous_end_ms)
        stretch_ms, total_ms, previous_end_ms = stretch_ms + end_ms - start_ms, total_ms + end_ms - start_ms, end_ms
        yield stretch_ms / 100, total_ms / 100, gaps, longest_gap_ms / 100


def speech_features(timings: Any) -> dict[str, np.ndarray]:
    """From one result of `speech_timings`, or from an array with a row for each."""
    return dict(zip(TIMING, np.log1p(np.asarray(timings, np.float64)).T, strict=True))
