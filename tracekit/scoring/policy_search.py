"""Find the quickest graded policy that cuts off no more than a given share of pauses.

The candidates wait `exp(offset - slope * log_odds)`, kept between 200 ms and a longest wait. For each slope and longest
wait of a small grid, the pauses fix the offset, and the ends choose among the grid. So few numbers are fitted that
the policy does nearly as well on new speakers.
"""

import math

import numpy as np

from tracekit.defaults import DELAY_MS, LONGEST_PAUSE_MS, TIMEOUT_MS
from tracekit.policy import Policy
from tracekit.scoring.pause_sample import PauseSample
from tracekit.scoring.steps import Steps
from tracekit.util.log_odds import logit, sigmoid

SLOPES = (0.2, 0.3, 0.45, 0.65, 1.0, 1.5, 2.5)  # For each standard deviation of the log odds.
LONGEST_WAITS = (1.15, 1.5, 2.0, 3.0)  # As multiples of the timer that cuts off as many pauses.
POINTS = 12  # Of a saved policy.
LEAST_GAIN = 0.02  # A policy that saves less than this share of the timer's latency has only fitted noise.
MOST_ENDS = 4000  # This many are enough to choose among the grid.
FEWEST_PAUSES_TO_TUNE = 20
CAUTIOUS_DELAY_MS = 500
# Recombined pauses count as this many real ones for each speaker, up to a limit, so they matter only in a small sample.
# With few speakers they must count for little, as they cannot show how much new speakers differ.
RECOMBINED_PER_SPEAKER, MOST_RECOMBINED = 12, 400
# The margin, in standard errors of the number of cut-offs. A timer fits one number and so needs less.
# `benchmarks/margin.py` shows that these make the budget hold on average, and what a smaller margin does.
GRADED_MARGIN, TIMER_MARGIN = 0.75, 0.4
# A small sample often lacks the rare speaker who makes many long pauses, and so understates the standard error.
# That error is doubled for this many speakers, and raised less for more.
FEW_SPEAKERS = 3


class _Limits:
    """For each slope, the least offset at which each pause of a sample is spared."""

    def __init__(self, pauses: PauseSample, slopes: list[float]) -> None:
        self.pauses, steps = pauses, pauses.steps
        decides = steps.end_ms > DELAY_MS
        self._reach_ms = pauses.largest_of_each(np.where(decides, steps.end_ms, -np.inf))
        log_end, log_odds = np.where(decides, np.log(steps.end_ms), -np.inf), _log_odds(steps)
        self._offsets = {}
        for slope in slopes:
            offsets = pauses.largest_of_each(log_end + slope * log_odds)
            order = np.argsort(-offsets)
            self._offsets[slope] = offsets[order], pauses.weight[order], self._reach_ms[order]

    def least_allowed(self, allowed: float) -> float:
        """`allowed`, or the weight of the pauses that another policy cuts off if that is more."""
        return max(allowed, float(self.pauses.weight[np.isposinf(self._reach_ms)].sum()))

    def timer_ms(self, allowed: float) -> int:
        order = np.argsort(-self._reach_ms)
        wait_ms = _first_spared(self._reach_ms[order], self.pauses.weight[order], self.least_allowed(allowed))
        return int(np.clip(wait_ms, DELAY_MS, LONGEST_PAUSE_MS))

    def offset(self, slope: float, longest_ms: int, allowed: float) -> float:
        """The least offset that cuts off at most the weight `allowed`. It is infinite if the longest wait cuts more."""
        offsets, weight, reach_ms = self._offsets[slope]
        times_out = reach_ms > longest_ms
        left = allowed - weight[times_out].sum()
        return _first_spared(offsets, np.where(times_out, 0, weight), left) if left > -1e-9 else math.inf


class PolicySearch:
    """Searches on `steps`, which must hold at least one pause and one end.

    Args:
        steps: The steps at which the policy decides.
        ended_ms: For each silence, when another policy ends it at other steps, or infinity.
        chosen: A mask of the silences to tune on.
    """

    def __init__(self, steps: Steps, ended_ms: np.ndarray, chosen: np.ndarray) -> None:
        self._is_pause = chosen & steps.silences.is_pause
        self.pauses = int(self._is_pause.sum())
        ends = np.flatnonzero(chosen & steps.silences.is_end)
        is_sampled = np.zeros(len(chosen), bool)
        is_sampled[ends[:: -(-len(ends) // MOST_ENDS)]] = True
        self._ends = PauseSample.of(steps.where(steps.end_ms > DELAY_MS), ended_ms, is_sampled)
        self._end_odds, pauses = _log_odds(self._ends.steps), PauseSample.of(steps, ended_ms, self._is_pause)
        log_odds = np.append(self._end_odds, _log_odds(pauses.steps)[pauses.steps.end_ms > DELAY_MS])
        spread = answered.std() if len(answered := log_odds[np.isfinite(log_odds)]) else 0
        self._slopes = [slope / spread for slope in SLOPES] if spread > 1e-6 else []
        self._real = _Limits(pauses, self._slopes)

    def quickest(self, allowed: int) -> Policy:
        """The policy with the least mean latency that cuts off at most `allowed` of these pauses, if any can."""
        return self._quickest([(self._real, allowed)])

    def _quickest(self, limits: list[tuple[_Limits, float]]) -> Policy:
        """Under each of several limits on the weight of the pauses that are cut off."""
        limits = [(sample, sample.least_allowed(allowed)) for sample, allowed in limits]
        timer_ms = max(sample.timer_ms(allowed) for sample, allowed in limits)
        best_ms, best = (1 - LEAST_GAIN) * self._latency_ms(np.full(len(self._end_odds), timer_ms)), None
        for slope in self._slopes:
            for longest_ms in {min(round(timer_ms * factor), LONGEST_PAUSE_MS) for factor in LONGEST_WAITS}:
                offset = max(sample.offset(slope, longest_ms, allowed) for sample, allowed in limits)
                if math.isfinite(offset):
                    waits_ms = np.exp(np.minimum(offset - slope * self._end_odds, math.log(longest_ms)))
                    if (latency_ms := self._latency_ms(np.maximum(waits_ms, DELAY_MS))) < best_ms:
                        best_ms, best = latency_ms, (offset, slope, longest_ms)
        if best is None:
            return Policy.timer(timer_ms)
        # The saved points only approximate the curve, so it is raised until they too keep to the limits.
        for raised in (0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32):
            policy = _graded(best[0] + raised, *best[1:])
            if all(each.pauses.weight[each.pauses.are_cut(policy)].sum() <= allowed + 1e-6 for each, allowed in limits):
                return policy
        return Policy.timer(timer_ms)

    def _latency_ms(self, waits_ms: np.ndarray) -> float:
        steps, latency_ms = self._ends.steps, self._ends.ended_ms.copy()
        after_ms = np.maximum(steps.start_ms, waits_ms)
        np.minimum.at(latency_ms, steps.silence, np.where(after_ms < steps.end_ms, after_ms, np.inf))
        return float(latency_ms.mean())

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
            return self.cautious()
        expected, real, speaker = budget * self.pauses, self._real.pauses, group[self._is_pause]

        if self._slopes:
            error = self.standard_error(self.quickest(math.floor(expected)), budget, group)
            effective_speakers = self.pauses**2 / (np.bincount(speaker) ** 2).sum()
            weight = min(RECOMBINED_PER_SPEAKER * effective_speakers, MOST_RECOMBINED)
            steadied = _Limits(real.with_recombined(weight), self._slopes)
            allowed = (budget - 1 / self.pauses) * (self.pauses + weight) - GRADED_MARGIN * error
            # The real pauses have a limit of their own, in case the long ones are those that sound finished.
            if not (policy := self._quickest([(steadied, max(0, allowed)), (self._real, expected + error)])).is_timer:
                return policy
        error = self.standard_error(Policy.timer(self._real.timer_ms(expected)), budget, group)
        return Policy.timer(self._real.timer_ms(max(0, expected - 1 - TIMER_MARGIN * error)))

    def standard_error(self, policy: Policy, budget: float, group: np.ndarray) -> float:
        """Of the number of pauses that the policy cuts off: over speakers, but no less than for independent pauses."""
        cut, speaker = self._real.pauses.are_cut(policy), group[self._is_pause]
        over_speakers = (np.bincount(speaker, cut - cut.mean()) ** 2).sum()
        widening = 1 + FEW_SPEAKERS / len(np.unique(speaker))
        return widening * math.sqrt(max(over_speakers, self.pauses * budget * (1 - budget)))

    def cautious(self) -> Policy:
        """A handful of pauses shows no policy to be safe. This one outlasts them all, and keeps the usual timeout."""
        longest_ms = int(self._real.pauses.steps.silences.length_ms.max())
        answers = self._ends.steps.probability[self._ends.steps.probability >= 0]
        if not self._slopes or not len(answers) or longest_ms >= TIMEOUT_MS:
            return Policy.timer(max(longest_ms, TIMEOUT_MS))
        return Policy(_rounded(0.999 * float(np.median(answers))), max(longest_ms, CAUTIOUS_DELAY_MS), TIMEOUT_MS)


def _log_odds(steps: Steps) -> np.ndarray:
    return np.where(steps.probability < 0, -np.inf, logit(steps.probability))


def _first_spared(values: np.ndarray, weight: np.ndarray, allowed: float) -> float:
    """The first of the descending `values` at which their weight adds up to more than `allowed`, else the last."""
    return float(values[min(int(np.searchsorted(np.cumsum(weight), allowed + 1e-9, "right")), len(values) - 1)])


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
