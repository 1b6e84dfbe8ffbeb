"""Compare two policies on the same silences, with 95% intervals that respect who spoke."""

import numpy as np

from tracekit.scoring.results import Comparison
from tracekit.scoring.steps import Endings
from tracekit.scoring.timeline import Silences

FEWEST_PAUSES = 60  # Below this, not even zero cut-offs shows a rate under 5% with 95% confidence.
POWER = 2.0  # With twice the data that would just do, four trials in five show a real difference.
MOST_DATA_NEEDED = 50


def leave_one_out(sums: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray]:
    """The ratio of the totals over all groups, and without each group in turn. It is NaN where nothing is left."""
    with np.errstate(invalid="ignore", divide="ignore"):
        rest = counts.sum() - counts
        return float(sums.sum() / counts.sum()), np.where(rest > 0, (sums.sum() - sums) / rest, np.nan)


def half_width(without_each: np.ndarray) -> float | None:
    """Of a 95% interval, by the jackknife over groups and Student's t. A bootstrap is too narrow for few groups."""
    from scipy.special import stdtrit

    if (groups := len(without_each)) < 2 or np.isnan(without_each).any():
        return None
    return float(stdtrit(groups - 1, 0.975) * np.sqrt((groups - 1) * without_each.var()))


def compare(
    silences: Silences, ours: Endings, theirs: Endings, chosen: np.ndarray, group: np.ndarray
) -> Comparison | None:
    """Our figures minus theirs in the `chosen` silences, or None if those hold no end.

    Args:
        silences: All silences.
        ours: How our policy ends each.
        theirs: How the other policy does.
        chosen: A mask of the silences that both cover.
        group: For each silence, a number for its speaker.
    """
    chosen = chosen & (silences.is_pause | silences.is_end)
    if not (is_end := silences.is_end[chosen]).any():
        return None
    index = np.unique(group[chosen], return_inverse=True)[1]
    waits = [np.where(is_end, endings.after_ms[chosen], 0) for endings in (ours, theirs)]
    cuts = [~is_end & np.isfinite(endings.after_ms[chosen]) for endings in (ours, theirs)]
    latency, latencies = leave_one_out(np.bincount(index, waits[0] - waits[1]), np.bincount(index, is_end))
    rate, rates = leave_one_out(np.bincount(index, 1.0 * cuts[0] - cuts[1]), np.bincount(index, ~is_end))
    pauses = int((~is_end).sum())

    # The quicker side is charged for any extra cut-offs, at what they would save the slower side.
    slower = int(latency < 0)
    price_ms = _price_ms(silences.length_ms[chosen][~is_end], cuts[slower].sum(), waits[slower][is_end].mean())
    fair = float(np.clip(latency + price_ms * np.nan_to_num(rate), min(latency, 0), max(latency, 0)))
    widths = half_width(latencies), half_width(rates), half_width(latencies + price_ms * rates)
    is_clear = widths[2] is not None and abs(fair) > widths[2] and pauses >= FEWEST_PAUSES
    needed = FEWEST_PAUSES / max(pauses, 1)
    if widths[2] is not None and pauses >= FEWEST_PAUSES:
        needed = POWER * (widths[2] / fair) ** 2 if fair else np.inf

    def around(value: float, width: float | None) -> tuple[int, int] | None:
        return None if width is None else (round(value - width), round(value + width))

    return Comparison(
        latency_ms=round(latency),
        latency_interval_ms=around(latency, widths[0]),
        cutoff_rate=rate if pauses else None,
        cutoff_interval=None if widths[1] is None else (rate - widths[1], rate + widths[1]),
        latency_at_equal_cutoffs_ms=round(fair),
        latency_at_equal_cutoffs_interval_ms=around(fair, widths[2]),
        groups=len(latencies),
        pauses=pauses,
        standing="unclear" if not is_clear else "better" if fair < 0 else "worse",
        data_needed=None
        if is_clear or (needed > MOST_DATA_NEEDED and pauses >= FEWEST_PAUSES)
        else max(float(needed), 1),
    )


def _price_ms(pause_lengths_ms: np.ndarray, cutoffs: int, latency_ms: float) -> float:
    """How fast a policy's latency falls as its share of cut-offs grows.

    This is a timer's slope near that share, from the lengths of the pauses, scaled to the policy's own latency.
    """
    if not len(pause_lengths_ms):
        return 0.0
    share = float(np.clip(cutoffs / len(pause_lengths_ms), 0.03, 0.4))
    long_ms, usual_ms, short_ms = np.quantile(pause_lengths_ms, 1 - share * np.array([0.5, 1, 2]))
    return float((long_ms - short_ms) / (share * np.log(4)) * min(1, latency_ms / usual_ms))
