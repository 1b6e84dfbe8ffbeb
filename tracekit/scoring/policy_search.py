"""Find the quickest graded policy that cuts off no more than a given number of pauses.

The candidates wait `exp(offset - slope * log_odds)`, kept between 200 ms and a longest wait. For each slope and longest
wait of a small grid, the pauses fix the offset, and the ends choose among the grid. So few numbers are fitted that
the policy does nearly as well on new speakers.
"""

import math

import numpy as np

from tracekit.defaults import DELAY_MS, LONGEST_PAUSE_MS, TIMEOUT_MS
from tracekit.policy import Policy
from tracekit.scoring.steps import Steps, end_silences
from tracekit.util.log_odds import logit, sigmoid

SLOPES = (0.2, 0.3, 0.45, 0.65, 1.0, 1.5, 2.5)  # For each standard deviation of the log odds.
LONGEST_WAITS = (1.3, 2.0, 3.0)  # As multiples of the timer that cuts off as many pauses.
POINTS = 12  # Of a saved policy.
LEAST_GAIN = 0.02  # A policy that saves less than this share of the timer's latency has only fitted noise.
MOST_ENDS = 4000  # This many are enough to choose among the grid.
FEWEST_PAUSES_TO_TUNE = 20
CAUTIOUS_DELAY_MS = 500
# The margin, in standard errors of the number of cut-offs. A timer fits one number and so needs less.
# `benchmarks/margin.py` shows that these make the budget hold on average, and what a smaller margin does.
GRADED_MARGIN, TIMER_MARGIN = 0.75, 0.4


class PolicySearch:
    """Searches on `steps`, which must hold at least one pause and one end.

    Args:
        steps: The steps at which the policy decides.
        ended_ms: For each silence, when another policy ends it at other steps, or infinity.
        chosen: A mask of the silences to tune on.
    """

    def __init__(self, steps: Steps, ended_ms: np.ndarray, chosen: np.ndarray) -> None:
        silences = steps.silences
        self._is_pause, self._ended_ms = chosen & silences.is_pause, ended_ms
        self.pauses = int(self._is_pause.sum())
        ends = np.flatnonzero(chosen & silences.is_end)
        is_sampled = np.zeros(len(chosen), bool)
        is_sampled[ends[:: -(-len(ends) // MOST_ENDS)]] = True
        self._sampled_ends = np.flatnonzero(is_sampled)
        decides = steps.end_ms > DELAY_MS
        self._in_pauses = steps.where(decides & self._is_pause[steps.silence])
        self._at_ends = steps.where(decides & is_sampled[steps.silence])
        self._pause_odds, self._end_odds = map(_log_odds, (self._in_pauses, self._at_ends))
        answered = np.concatenate([odds[np.isfinite(odds)] for odds in (self._pause_odds, self._end_odds)])
        spread = answered.std() if len(answered) else 0
        self._slopes = [slope / spread for slope in SLOPES] if spread > 1e-6 else []
        self._reach_ms = self._by_pause(self._in_pauses.end_ms.astype(float))
        log_end = np.log(self._in_pauses.end_ms)
        self._least_offsets = [self._by_pause(log_end + slope * self._pause_odds) for slope in self._slopes]

    def _by_pause(self, values: np.ndarray) -> np.ndarray:
        """The largest value among each pause's steps, or infinity where another policy cuts the pause off."""
        largest = np.where(np.isfinite(self._ended_ms), np.inf, -np.inf)
        np.maximum.at(largest, self._in_pauses.silence, values)
        return largest[self._is_pause]

    def cut_pauses(self, policy: Policy) -> np.ndarray:
        """A mask over the pauses."""
        return np.isfinite(np.minimum(end_silences(self._in_pauses, policy).after_ms, self._ended_ms)[self._is_pause])

    def quickest(self, allowed: int) -> Policy:
        """The policy with the least mean latency that cuts off at most `allowed` pauses, if any can."""
        allowed = min(max(allowed, int(np.isposinf(self._reach_ms).sum())), self.pauses - 1)
        timer_ms = int(np.clip(_largest(self._reach_ms, allowed), DELAY_MS, LONGEST_PAUSE_MS))
        best_ms, best = (1 - LEAST_GAIN) * self._latency_ms(np.full(len(self._end_odds), timer_ms)), None
        for slope, least_offsets in zip(self._slopes, self._least_offsets, strict=True):
            for longest_ms in {min(round(timer_ms * factor), LONGEST_PAUSE_MS) for factor in LONGEST_WAITS}:
                offset = _largest(np.where(self._reach_ms > longest_ms, np.inf, least_offsets), allowed)
                if math.isfinite(offset):
                    waits_ms = np.exp(np.minimum(offset - slope * self._end_odds, math.log(longest_ms)))
                    if (latency_ms := self._latency_ms(np.maximum(waits_ms, DELAY_MS))) < best_ms:
                        best_ms, best = latency_ms, (offset, slope, longest_ms)
        if best:
            # The saved points only approximate the curve, so it is raised until they too keep to the number.
            for raised in (0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32):
                if self.cut_pauses(policy := _graded(best[0] + raised, *best[1:])).sum() <= allowed:
                    return policy
        return Policy.timer(timer_ms)

    def _latency_ms(self, waits_ms: np.ndarray) -> float:
        steps, latency_ms = self._at_ends, self._ended_ms.copy()
        after_ms = np.maximum(steps.start_ms, waits_ms)
        np.minimum.at(latency_ms, steps.silence, np.where(after_ms < steps.end_ms, after_ms, np.inf))
        return float(latency_ms[self._sampled_ends].mean())

    def within_budget(self, budget: float, group: np.ndarray) -> Policy:
        """The quickest policy that is expected to cut off at most the share `budget` of new speakers' pauses.

        A policy does best on the pauses that it was chosen on, so it must keep a margin below the budget there: one
        cut-off, plus a part of the standard error of their number. That error is taken over speakers, since a few
        speakers make most long pauses.

        Args:
            budget: From 0 to 1.
            group: For each silence, a number for its speaker.
        """
        if self.pauses < FEWEST_PAUSES_TO_TUNE:
            return self._cautious()
        unguarded = self.quickest(math.floor(budget * self.pauses))
        cut = self.cut_pauses(unguarded)
        over_speakers = (np.bincount(group[self._is_pause], cut - cut.mean()) ** 2).sum()
        error = math.sqrt(max(over_speakers, self.pauses * budget * (1 - budget)))
        margin = 1 + error * (TIMER_MARGIN if unguarded.is_timer else GRADED_MARGIN)
        return self.quickest(max(0, math.floor(budget * self.pauses - margin)))

    def _cautious(self) -> Policy:
        """A handful of pauses shows no policy to be safe. This one outlasts them all, and keeps the usual timeout."""
        longest_ms = int(self._at_ends.silences.length_ms[self._is_pause].max())
        answers = self._at_ends.probability[self._at_ends.probability >= 0]
        if not self._slopes or not len(answers) or longest_ms >= TIMEOUT_MS:
            return Policy.timer(max(longest_ms, TIMEOUT_MS))
        return Policy(_rounded(0.999 * float(np.median(answers))), max(longest_ms, CAUTIOUS_DELAY_MS), TIMEOUT_MS)


def _log_odds(steps: Steps) -> np.ndarray:
    return np.where(steps.probability < 0, -np.inf, logit(steps.probability))


def _largest(values: np.ndarray, skipped: int) -> float:
    """The largest value, once that many larger ones are set aside."""
    return float(np.partition(values, len(values) - 1 - skipped)[len(values) - 1 - skipped])


def _rounded(probability: float) -> float:
    """To three significant digits of its distance from 0 or 1, which keeps a saved policy readable."""
    nearest = min(probability, 1 - probability)
    return round(probability, 2 - math.floor(math.log10(nearest))) if nearest > 0 else probability


def _graded(offset: float, slope: float, longest_ms: int) -> Policy:
    ends = np.clip((offset - np.log([longest_ms, DELAY_MS])) / slope, logit(0), logit(1))
    points = {
        _rounded(float(sigmoid(log_odds))): int(
            np.clip(round(math.exp(min(offset - slope * log_odds, 20))), DELAY_MS, longest_ms)
        )
        for log_odds in np.linspace(ends[0], ends[1], POINTS)
    }
    waits = sorted(points.items())
    return Policy.graded(waits) if waits[0][1] > waits[-1][1] else Policy.timer(waits[0][1])
