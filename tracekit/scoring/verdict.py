"""The answer in plain sentences, which a user can paste to a colleague."""

import math
from dataclasses import dataclass

from tracekit.scoring.intervals import FEWEST_PAUSES
from tracekit.scoring.results import Comparison, CurrentMetrics, PolicyMetrics, TunedMetrics
from tracekit.util.wording import counted

RIVALS = {"timer": "the timer", "word-count": "the word counter"}
CURRENT = "current"  # Its key among the comparisons.
LONGEST_REPEATED_NAME = 24


@dataclass(frozen=True, slots=True)
class Sample:
    """What the groups of a comparison are."""

    grouped_by: str  # "speaker", "dialogue" or "turn".
    is_one_speaker: bool
    is_one_recording: bool  # No speaker is named, and all turns were cut from the same recording.
    cut_warning: str | None  # Says that long pauses were taken for ends.


def share(value: float) -> str:
    return f"{value * 100:.3g}%"


def cost(metrics: PolicyMetrics) -> str:
    """What a policy does, in words that follow its name."""
    if not metrics.turn_cutoff_rate:
        cut = f"none of {counted(metrics.turns, 'turn')}"
    elif metrics.turn_cutoff_rate > 0.3:
        cut = f"{metrics.turn_cutoff_rate:.0%} of turns"
    else:
        cut = f"1 turn in {round(1 / metrics.turn_cutoff_rate):,}"
    pauses = f" ({metrics.cutoff_rate:.1%} of {counted(metrics.pauses, 'pause')})" if metrics.cutoff_rate else ""
    is_evident = metrics.policy.is_timer or metrics.latency_ms is None
    return f"cuts off {cut}{pauses}" + ("" if is_evident else f" and answers in {metrics.latency_ms:,} ms")


def _offset(difference_ms: int) -> str:
    return f"{abs(difference_ms):,} ms {'later' if difference_ms > 0 else 'sooner'}"


def _difference(comparison: Comparison) -> str:
    """For example "340 ms sooner (290 to 390)", or "between 40 ms sooner and 25 ms later"."""
    gap, bounds = comparison.latency_at_equal_cutoffs_ms, comparison.latency_at_equal_cutoffs_interval_ms
    if bounds is None or bounds[0] == bounds[1]:
        return _offset(gap) if gap else "no sooner and no later"
    if bounds[0] < 0 < bounds[1]:
        return f"between {_offset(bounds[0])} and {_offset(bounds[1])}"
    low, high = sorted(map(abs, bounds))
    return f"{_offset(gap)} ({low:,} to {high:,})"


def _more_data(comparison: Comparison, sample: Sample) -> str:
    if comparison.pauses < FEWEST_PAUSES:
        return (
            f"There are too few pauses to judge ({comparison.pauses}); "
            f"it would take at least {FEWEST_PAUSES - comparison.pauses} more."
        )
    if comparison.latency_at_equal_cutoffs_interval_ms is None:
        return f"One {sample.grouped_by} has all the pauses; it would take at least 4 more {sample.grouped_by}s."
    if comparison.data_needed is None:
        return "The measured difference is too small for any likely amount of data to confirm."
    groups = math.ceil(comparison.groups * (comparison.data_needed - 1))
    pauses = math.ceil(groups * comparison.pauses / comparison.groups)
    rounded = round(pauses, 2 - len(str(pauses)))
    return f"It would take about {counted(groups, f'more {sample.grouped_by}')}, with {counted(rounded, 'more pause')}."


def _against(name: str | None, rival: str, comparison: Comparison, opening: str = "") -> str:
    """One sentence on how a detector stands against a rival. Without a `name`, the detector is "it"."""
    measured = f": at equal cut-offs it answers {_difference(comparison)}" * (comparison.pauses >= FEWEST_PAUSES)
    if comparison.standing == "unclear":
        return (
            f"{opening}{'the' if opening else 'The'} data cannot tell whether {name or 'it'} beats {rival}{measured}."
        )
    verb = "beats" if comparison.standing == "better" else "is slower than"
    return f"{opening}{name or ('it' if opening else 'It')} {verb} {rival}{measured}."


def _basis(tuned: TunedMetrics, sample: Sample, is_out_of_fold: bool) -> str:
    groups = max((comparison.groups for comparison in tuned.versus.values()), default=0)
    whose = f" of {groups:,} {sample.grouped_by}s" if groups > 1 and sample.grouped_by != "turn" else ""
    how = "These are out-of-fold figures from training, on" if is_out_of_fold else "Measured on"
    alone = " All turns are one speaker's, so the result is for that speaker." if sample.is_one_speaker else ""
    if sample.is_one_recording:
        alone = " All turns are from one recording, so the result is for whoever speaks in it."
    cut = f" {sample.cut_warning}" if sample.cut_warning else ""
    return f"{how} {counted(tuned.metrics.pauses, 'pause')}{whose}; ranges are 95% intervals.{alone}{cut}"


class Verdict:
    """Collects the sentences about one detector. A long name, such as a path, is spelled out only once."""

    def __init__(self, name: str, sample: Sample, is_out_of_fold: bool) -> None:
        self._name, self._sample, self._is_out_of_fold = name, sample, is_out_of_fold
        self._sentences: list[str] = []
        self._is_named = self._has_given_policy = False

    def __str__(self) -> str:
        return " ".join(self._sentences)

    def _mention(self) -> str | None:
        """The name, or None where another word must stand for it."""
        is_too_long = self._is_named and len(self._name) > LONGEST_REPEATED_NAME
        self._is_named = True
        return None if is_too_long else self._name

    def add_given(self, metrics: PolicyMetrics) -> None:
        self._has_given_policy = True
        self._sentences.append(
            f"With the given policy ({metrics.policy.describe()}), {self._mention()} {cost(metrics)}."
        )

    def add_current(self, current: CurrentMetrics) -> None:
        self._sentences.append(f"Your {current.description} {cost(current.metrics)}.")

    def add_against_current(self, tuned: TunedMetrics) -> None:
        """How the detector stands against the user's present set-up, when it is tuned to the same rate of cut-offs."""
        name = self._mention() or "the detector"
        if (comparison := tuned.versus.get(CURRENT)) is None:
            self._sentences.append(f"It cannot be compared with {name}, as no turn is new to both.")
            return
        if comparison.pauses >= FEWEST_PAUSES:
            self._sentences.append(f"At the same rate, {name} answers {_difference(comparison)}.")
            name = "it"
        if comparison.standing == "unclear":
            self._sentences.append(f"The data cannot tell whether {name} beats your set-up.")
            self._sentences.append(_more_data(comparison, self._sample))
        self._sentences.append(_basis(tuned, self._sample, self._is_out_of_fold))

    def add_against_rivals(self, budget: float, tuned: TunedMetrics) -> None:
        """How the detector stands against the baselines and the other named ones, when all are tuned to `budget`."""
        metrics, opening = tuned.metrics, "With a tuned policy, " * self._has_given_policy
        versus = tuned.versus if self._name != "timer" else {}
        for rival, comparison in versus.items():
            if comparison.pauses >= FEWEST_PAUSES or rival != "word-count":
                self._sentences.append(_against(self._mention(), RIVALS.get(rival, rival), comparison, opening))
                opening = ""
            if comparison.standing == "unclear" and rival != "word-count":
                self._sentences.append(_more_data(comparison, self._sample))
        if metrics.pauses >= FEWEST_PAUSES or not versus:
            self._sentences.append(
                f"Tuned to a budget of {share(budget)}, {self._mention() or 'the detector'} cuts off "
                f"{metrics.cutoff_rate or 0:.1%} of pauses and answers in {metrics.latency_ms:,} ms."
            )
        self._sentences.append(_basis(tuned, self._sample, self._is_out_of_fold))

    def add_no_answer(self, reason: str) -> None:
        question = "how long to wait" if self._name == "timer" else f"whether {self._mention() or 'it'} beats the timer"
        self._sentences.append(f"The data cannot tell {question}: {reason}")
