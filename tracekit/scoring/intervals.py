"""Compare two policies on the same silences, with 95% intervals that respect who spoke."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tracekit.scoring.fires import equal_timer_ms
from tracekit.scoring.results import Comparison
from tracekit.scoring.steps import Endings
from tracekit.scoring.timeline import Silences

FEWEST_PAUSES = 60  # Below this, not even zero cut-offs shows a rate under 5% with 95% confidence.
POWER = 2.0  # With twice the data that would just do, four trials in five show a difference of that size.
MOST_DATA_NEEDED = 50
LEAST_DIFFERENCE_MS = 32  # One frame of the voice detector. Less than that is neither a win nor a loss.
FEWEST_LONG_PAUSES = 10  # For a slope.


class Costs(NamedTuple):
    """What a policy costs in each silence."""

    wait_ms: np.ndarray  # Zero in a pause.
    cutoffs: np.ndarray  # One in a pause that is cut off, else zero.

    @classmethod
    def of(cls, after_ms: np.ndarray, is_end: np.ndarray) -> "Costs":
        return cls(np.where(is_end, after_ms, 0), 1.0 * (~is_end & np.isfinite(after_ms)))

    def minus(self, other: "Costs") -> "Costs":
        return Costs(self.wait_ms - other.wait_ms, self.cutoffs - other.cutoffs)


def compare(
    silences: Silences, ours: Endings, theirs: Endings, chosen: np.ndarray, group: np.ndarray, tuned_timer: bool = False
) -> Comparison | None:
    """Our figures minus theirs in the `chosen` silences, or None if those hold no end.

    Args:
        silences: All silences.
        ours: How our policy ends each.
        theirs: How the other policy does.
        chosen: A mask of the silences that both cover.
        group: For each silence, a number for its speaker.
        tuned_timer: Whether theirs is a timer that was tuned by folds. Its wait then varies from fold to fold, which
            makes it slower than one timer for everybody. At equal cut-offs, the best such single timer stands in.
    """
    chosen = chosen & (silences.is_pause | silences.is_end)
    if not (is_end := silences.is_end[chosen]).any():
        return None
    length_ms, pauses = silences.length_ms[chosen], int((~is_end).sum())
    group = np.unique(group[chosen], return_inverse=True)[1]
    groups = int(group.max()) + 1
    own, other = (Costs.of(endings.after_ms[chosen], is_end) for endings in (ours, theirs))
    plain = own.minus(other)
    latency, latency_width = _estimate([(plain.wait_ms, is_end)], group)
    rate, rate_width = _estimate([(plain.cutoffs, ~is_end)], group) if pauses else (0.0, None)

    fair, fair_width = latency, None
    if pauses:
        if tuned_timer:
            timer_ms = equal_timer_ms(length_ms[~is_end], int(own.cutoffs.sum()))
            other = Costs.of(np.where(length_ms > timer_ms, timer_ms, np.inf), is_end)
        # The quicker side is charged for any extra cut-offs, at what they would save the slower side.
        slower, difference = other if latency < 0 or tuned_timer else own, own.minus(other)
        price_ms = _price_ms(length_ms[~is_end], slower.cutoffs.sum(), slower.wait_ms[is_end].mean())
        fair, fair_width = _estimate([(difference.wait_ms, is_end), (price_ms * difference.cutoffs, ~is_end)], group)
        fair = float(np.clip(fair, min(latency, 0), max(latency, 0)))  # It gets no credit for cutting off fewer.
    is_clear = fair_width is not None and abs(fair) > max(fair_width, LEAST_DIFFERENCE_MS) and pauses >= FEWEST_PAUSES

    def around(value: float, width: float | None) -> tuple[int, int] | None:
        return None if width is None else (round(value - width), round(value + width))

    return Comparison(
        latency_ms=round(latency),
        latency_interval_ms=around(latency, latency_width),
        cutoff_rate=rate if pauses else None,
        cutoff_interval=None if rate_width is None else (rate - rate_width, rate + rate_width),
        latency_at_equal_cutoffs_ms=round(fair),
        latency_at_equal_cutoffs_interval_ms=around(fair, fair_width),
        groups=groups,
        pauses=pauses,
        standing="unclear" if not is_clear else "better" if fair < 0 else "worse",
        data_needed=None if is_clear else _data_needed(fair, fair_width, groups, pauses),
    )


def _estimate(means: Sequence[tuple[np.ndarray, np.ndarray]], group: np.ndarray) -> tuple[float, float | None]:
    """A sum of means, and half the width of its 95% interval. That is None if one group holds all of a mean's values.

    The interval is a jackknife over groups with Student's t, since a bootstrap is too narrow for few groups. A few
    groups can also agree by chance, so the variance is never taken to be less than if all silences were independent.

    Args:
        means: For each mean, a value for each silence and a mask of those that count. No silence counts twice.
        group: For each silence, a number from 0 up for its speaker.
    """
    total, groups = float(sum(values[mask].mean() for values, mask in means)), int(group.max()) + 1
    without_each, independent = np.zeros(groups), 0.0
    for values, mask in means:
        sums, counts = np.bincount(group, values * mask), np.bincount(group, mask)
        if counts.max() == counts.sum():
            return total, None
        without_each += (sums.sum() - sums) / (counts.sum() - counts)
        independent += values[mask].var(ddof=1) / counts.sum()
    sizes = np.bincount(group)
    freedom = min(groups - 1, sizes.sum() ** 2 / (sizes**2).sum())  # Groups of unequal size count as fewer.
    return total, float(_student_t(freedom) * np.sqrt(max((groups - 1) * without_each.var(), independent)))


def _student_t(degrees_of_freedom: Any) -> Any:
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, 0.975)


def _data_needed(difference_ms: float, half_width_ms: float | None, groups: int, pauses: int) -> float | None:
    """How many times as much data would show the difference, or None if no likely amount would."""
    if half_width_ms is None or pauses < FEWEST_PAUSES:
        return max(FEWEST_PAUSES / max(pauses, 1), 1.0)
    times = np.geomspace(1, MOST_DATA_NEEDED, 200)
    widths_ms = half_width_ms * _student_t(groups * times - 1) / _student_t(groups - 1) / np.sqrt(times)
    enough = times[widths_ms * np.sqrt(POWER) < abs(difference_ms)]
    return float(enough[0]) if len(enough) and abs(difference_ms) > LEAST_DIFFERENCE_MS else None


def _price_ms(pause_lengths_ms: np.ndarray, cutoffs: int, latency_ms: float) -> float:
    """How fast a policy's latency falls as its share of cut-offs grows.

    This is a timer's slope near that share, scaled to the policy's own latency. Where long pauses thin out
    exponentially, the slope is the mean time by which they outlast the timer, divided by the share.
    """
    share = float(np.clip(cutoffs / len(pause_lengths_ms), 0.03, 0.4))
    timer_ms = np.quantile(pause_lengths_ms, 1 - share)
    longest_ms = np.sort(pause_lengths_ms)[-1 - max(FEWEST_LONG_PAUSES, round(share * len(pause_lengths_ms))) :]
    excess_ms = (longest_ms - longest_ms[0]).sum() / max(len(longest_ms) - 1, 1)
    return float(excess_ms / share * min(1, latency_ms / timer_ms))
