"""The answer in plain sentences, which a user can paste to a colleague."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from tracekit.scoring.intervals import FEWEST_PAUSES
from tracekit.scoring.results import Comparison, CurrentMetrics, PolicyMetrics, TunedMetrics

RIVALS = {"timer": "the timer", "word-count": "the word counter"}
CURRENT = "current"  # Its key among the comparisons.


@dataclass(frozen=True, slots=True)
class Sample:
    """What the groups of a comparison are."""

    grouped_by: str  # "speaker", "dialogue" or "turn".
    is_one_speaker: bool


def share(value: float) -> str:
    return f"{value * 100:.3g}%"


def cost(metrics: PolicyMetrics) -> str:
    """What a policy does, in words that follow its name."""
    if not metrics.turn_cutoff_rate:
        cut = f"none of {metrics.turns:,} turns"
    elif metrics.turn_cutoff_rate > 0.4:
        cut = f"{metrics.turn_cutoff_rate:.0%} of turns"
    else:
        cut = f"1 turn in {round(1 / metrics.turn_cutoff_rate):,}"
    pauses = f" ({metrics.cutoff_rate:.1%} of {metrics.pauses:,} pauses)" if metrics.cutoff_rate else ""
    is_evident = metrics.policy.is_timer or metrics.latency_ms is None
    return f"cuts off {cut}{pauses}" + ("" if is_evident else f" and answers in {metrics.latency_ms:,} ms")


def _difference(comparison: Comparison) -> str:
    """For example "340 ms sooner (290 to 390)"."""
    gap, bounds = comparison.latency_at_equal_cutoffs_ms, comparison.latency_at_equal_cutoffs_interval_ms
    words = f"{abs(gap):,} ms {'later' if gap > 0 else 'sooner'}"
    if bounds is None:
        return words
    low, high = bounds if gap > 0 else (-bounds[1], -bounds[0])
    return f"{words} ({low:,} to {high:,})"


def _more_data(comparison: Comparison, sample: Sample) -> str:
    if comparison.pauses < FEWEST_PAUSES:
        return (
            f"There are too few pauses to judge ({comparison.pauses}); "
            f"it would take at least {FEWEST_PAUSES - comparison.pauses} more."
        )
    if comparison.latency_at_equal_cutoffs_interval_ms is None:
        return f"One {sample.grouped_by} has all the pauses; it would take at least 4 more {sample.grouped_by}s."
    if comparison.data_needed is None:
        return "The two are so close that no likely amount of data would tell."
    groups, pauses = (
        math.ceil(count * (comparison.data_needed - 1)) for count in (comparison.groups, comparison.pauses)
    )
    rounded = round(pauses, 2 - len(str(pauses)))
    return f"It would take about {groups:,} more {sample.grouped_by}s with {rounded:,} more pauses."


def _against(name: str, rival: str, comparison: Comparison, sample: Sample, says_more: bool) -> str:
    if comparison.standing == "better":
        return f"{name} beats {rival}: it answers {_difference(comparison)}."
    if comparison.standing == "worse":
        return f"{name} is slower than {rival}: it answers {_difference(comparison)}."
    is_measured = comparison.pauses >= FEWEST_PAUSES
    measured = f": it answers {_difference(comparison)}" if is_measured else ""
    return f"The data cannot tell whether {name} beats {rival}{measured}." + (
        f" {_more_data(comparison, sample)}" if says_more else ""
    )


def _basis(tuned: TunedMetrics, sample: Sample, is_out_of_fold: bool) -> str:
    groups = max((comparison.groups for comparison in tuned.versus.values()), default=0)
    whose = f" of {groups:,} {sample.grouped_by}s" if groups > 1 and sample.grouped_by != "turn" else ""
    how = "These are out-of-fold figures from training, on" if is_out_of_fold else "Measured on"
    alone = " All turns are one speaker's, so the result is for that speaker." if sample.is_one_speaker else ""
    return f"{how} {tuned.metrics.pauses:,} pauses{whose}; ranges are 95% intervals.{alone}"


def verdict(name: str, budget: float, tuned: TunedMetrics, sample: Sample, is_out_of_fold: bool) -> str:
    """How a detector stands against the baselines and the other named detectors, when all are tuned to `budget`."""
    sentences = [f"Tuned to cut off {share(budget)} of pauses, {name} answers in {tuned.metrics.latency_ms:,} ms."]
    versus: Mapping[str, Comparison] = tuned.versus if name != "timer" else {}
    for rival, comparison in versus.items():
        if comparison.pauses >= FEWEST_PAUSES or rival != "word-count":
            sentences.append(_against(name, RIVALS.get(rival, rival), comparison, sample, rival != "word-count"))
    if tuned.metrics.pauses < FEWEST_PAUSES and len(sentences) > 1:
        del sentences[0]
    return " ".join([*sentences, _basis(tuned, sample, is_out_of_fold)])


def current_sentence(current: CurrentMetrics) -> str:
    return f"Your {current.description} {cost(current.metrics)}."


def verdict_on_current(name: str, tuned: TunedMetrics, sample: Sample, is_out_of_fold: bool) -> str:
    """How a detector that is tuned to the same rate of cut-offs stands against the user's present set-up."""
    if (comparison := tuned.versus.get(CURRENT)) is None:
        return f"It cannot be compared with {name}, as no turn is new to both."
    if comparison.standing == "unclear":
        sentence = _against(name, "it at the same rate", comparison, sample, says_more=True)
    else:
        sentence = f"At the same rate, {name} answers {_difference(comparison)}."
    return f"{sentence} {_basis(tuned, sample, is_out_of_fold)}"


def no_verdict(name: str, reason: str) -> str:
    return f"The data cannot tell whether {name} beats the timer: {reason}"
