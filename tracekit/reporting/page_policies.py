"""The detectors that the page offers, and a handful of policies for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tracekit.policy import Policy
from tracekit.reporting.last_score import LastScore, ScoredDetector, is_tuned_by_folds, read_metrics
from tracekit.reporting.outcomes import TurnOutcomes
from tracekit.reporting.page_commands import DetectorCommands
from tracekit.scoring.fires import candidate_thresholds
from tracekit.scoring.results import PolicyMetrics
from tracekit.scoring.verdict import share
from tracekit.util.wording import counted

HINDSIGHT_CUTOFF_RATES = (0.0, 0.02, 0.05, 0.1, 0.2)
UNGATED_THRESHOLDS = 5
NEW_TURNS = "turns that the detector was not trained on"
BY_FOLDS = (
    "Each turn was ended by a policy that was tuned in the same way without its fold of speakers, so the figures "
    "can differ from those of this very policy."
)


@dataclass(frozen=True, slots=True)
class PagePolicy:
    """A policy that the reader of the page can choose."""

    title: str  # Unique among a detector's policies, as it stands in the page's address.
    origin: str  # How the policy was chosen, and so how far its figures can be trusted.
    policy: Policy
    outcomes: TurnOutcomes
    metrics: PolicyMetrics | None  # Cut-offs and latency. Only a gated policy has them.
    command: str  # The `tracekit score` command that measures it again.
    measured_on: str | None = None  # What the turns of `metrics` are, if they are not just the counted ones.
    is_alone: bool = True  # False if other policies ended some of the turns, such as a fold's or a language's.

    @property
    def mode(self) -> str:
        return "gated" if self.metrics else "ungated"

    @property
    def threshold_line(self) -> float | None:
        """The threshold to draw, if one threshold explains every fire."""
        return self.policy.threshold if self.is_alone and not self.policy.waits and not self.policy.is_timer else None


@dataclass(frozen=True, slots=True)
class PageDetector:
    """A detector that the reader can choose, or the set-up that `--current` named."""

    label: str
    note: str  # Such as "baseline".
    scored: ScoredDetector  # For the user's set-up, the detector whose turns and settings it shares.
    policies: Sequence[PagePolicy]  # From cautious to bold, and then those that were tuned with hindsight.
    opening: PagePolicy
    has_probabilities: bool  # Whether the score stored them.


def tuned_turns(result: Mapping[str, Any]) -> str:
    """What the turns are that a detector's best tuned figures cover."""
    if result["out_of_fold"]:
        return "turns, each scored by models that never met it (out of fold)"
    return "turns" if result["is_baseline"] else NEW_TURNS


def current_turns(current: Mapping[str, Any]) -> str:
    """What the turns are that the figures of the user's present set-up cover."""
    return "turns" if current["detector"] == "timer" else NEW_TURNS


class _Candidates:
    """The policies that a score has to offer for one detector. In each list, the page opens with the first."""

    def __init__(self, detector: ScoredDetector) -> None:
        self._detector, self._result, self._commands = detector, detector.result, DetectorCommands(detector)

    def _computed(self, title: str, origin: str, policy: Policy, mode: str) -> PagePolicy:
        metrics = self._detector.metrics(policy) if mode == "gated" else None
        outcomes = self._detector.outcomes(policy, mode)
        return PagePolicy(title, origin, policy, outcomes, metrics, self._commands.for_policy(policy))

    def _is_policy_given(self) -> bool:
        return self._detector.origin.get("is_policy_given", self._detector.settings["threshold"] is not None)

    def as_scored(self, mode: str, title: str = "As scored", origin: str = "") -> PagePolicy:
        policy, outcomes = self._detector.scored_policy(mode), self._detector.stored_outcomes(mode)
        metrics = read_metrics(self._result["at_threshold"]) if mode == "gated" else None
        scored = "This policy was given to the score." if self._is_policy_given() else "This policy is not tuned."
        return PagePolicy(title, origin or scored, policy, outcomes, metrics, self._commands.for_policy(policy))

    def _saved(self) -> PagePolicy:
        metrics, outcomes = read_metrics(self._result["saved"]), self._detector.stored_outcomes("saved")
        alone_ms = self._detector.outcomes(metrics.policy, "gated").fires.time_ms
        is_alone = np.array_equal(alone_ms[outcomes.turns], outcomes.fires.time_ms[outcomes.turns], equal_nan=True)
        origin = "This policy is saved with the detector."
        if not is_alone:
            origin += " Some turns were ended by its other policies, which are for a language or for fewer inputs."
        return PagePolicy(
            "Saved", origin, metrics.policy, outcomes, metrics, self._commands.for_saved(), None, is_alone
        )

    def _budgets(self) -> Iterator[PagePolicy]:
        for budget, stored in (self._result["budgets"] or {}).items():
            title, metrics = f"{share(float(budget))} budget", read_metrics(stored)
            if not is_tuned_by_folds(self._result):
                origin = (
                    f"Chosen on validation turns. On the {counted(metrics.turns, 'test turn')} alone it cuts off "
                    f"{metrics.cutoffs:,} of {counted(metrics.pauses, 'pause')} and waits {metrics.latency_ms:,} ms."
                )
                if not self._detector.is_baseline:
                    yield self._computed(title, origin, metrics.policy, "gated")
            elif (outcomes := self._detector.stored_outcomes(budget)).turns.any():
                origin = f"Tuning for this budget gives this policy. {BY_FOLDS}"
                if wider := (self._result["out_of_fold"] or {}).get(budget):
                    origin += (
                        f" With the training turns too, out of fold, it cuts off {wider['cutoff_rate'] or 0:.1%} of "
                        f"{wider['pauses']:,} pauses."
                    )
                command, turns = self._commands.for_budget(budget), "turns" if self._detector.is_baseline else NEW_TURNS
                yield PagePolicy(title, origin, metrics.policy, outcomes, metrics, command, turns, is_alone=False)

    def _at_current_rate(self) -> Iterator[PagePolicy]:
        if stored := self._result.get("at_current"):
            rate = self._detector.origin["current"]["cutoff_rate"]
            if (outcomes := self._detector.stored_outcomes(str(rate))).turns.any():
                origin = f"Tuned to cut off {rate:.1%} of pauses, as your set-up does. {BY_FOLDS}"
                metrics, command, turns = read_metrics(stored), self._commands.for_current(), tuned_turns(self._result)
                yield PagePolicy("Your rate", origin, metrics.policy, outcomes, metrics, command, turns, is_alone=False)

    def current(self) -> PagePolicy | None:
        """The user's present set-up, on this detector's turns."""
        if not (stored := self._detector.origin.get("current")):
            return None
        if not (outcomes := self._detector.stored_outcomes("current", stored["detector"])).turns.any():
            return None
        origin, metrics, command = "You named it with --current.", read_metrics(stored), self._commands.for_current()
        turns, is_alone = current_turns(stored), metrics.policy.is_timer
        return PagePolicy("Current", origin, metrics.policy, outcomes, metrics, command, turns, is_alone)

    def gated(self) -> list[PagePolicy]:
        found = [*self._at_current_rate(), *([self._saved()] if self._result["saved"] else ()), *self._budgets()]
        found.insert(0 if self._is_policy_given() else len(found), self.as_scored("gated"))
        return found

    def with_hindsight(self) -> list[PagePolicy]:
        """Points of its line in the trade-off plot."""
        found, curve = list[PagePolicy](), [] if self._detector.is_baseline else self._result["curve"] or []
        for rate in HINDSIGHT_CUTOFF_RATES:
            allowed = [Policy(**point["policy"]) for point in curve if point["cutoff_rate"] <= rate]
            if allowed and allowed[-1] not in [each.policy for each in found]:
                origin = (
                    f"The quickest policy that cuts off at most {share(rate)} of these very pauses. Expect it to do "
                    "worse on new ones."
                )
                found.append(self._computed(f"Hindsight {share(rate)}", origin, allowed[-1], "gated"))
        return found

    def ungated(self) -> list[PagePolicy]:
        """Without pause times, only the threshold can be stepped through."""
        found = [self.as_scored("ungated")]
        scored, highs = found[0].policy, self._detector.tracks["ungated"].new_highs(found[0].outcomes.turns)
        if not len(highs.turn):
            return found
        if best := self._result["most_right"]:
            origin = "The threshold with the most right fires on validation turns."
            found.append(self._computed("Tuned", origin, replace(scored, threshold=best["threshold"]), "ungated"))
        shares = np.linspace(0.2, 0.95, UNGATED_THRESHOLDS)
        spread = np.quantile(candidate_thresholds(highs.probability), shares, method="lower")
        thresholds = sorted(set(spread.tolist()) - {each.policy.threshold for each in found}, reverse=True)
        for number, threshold in enumerate(thresholds, 1):
            origin = "One of a few thresholds spread over the probabilities of the turns shown here."
            found.append(self._computed(f"Trial {number}", origin, replace(scored, threshold=threshold), "ungated"))
        return found


def _boldness(each: PagePolicy) -> tuple[float, ...]:
    if each.metrics:
        return each.metrics.cutoff_rate or 0, -(each.metrics.latency_ms or 0)
    return (-each.policy.threshold,)


def _page_detector(detector: ScoredDetector) -> PageDetector:
    candidates, is_gated = _Candidates(detector), "gated" in detector.modes
    found = candidates.gated() if is_gated else candidates.ungated()
    # Two budgets can round to one title. The first of them stays.
    ordered = sorted({each.title: each for each in reversed(found)}.values(), key=_boldness)
    if is_gated:
        origin = "It fires at once, even while the speaker is talking, and reads only the text model if there is one."
        ordered.append(candidates.as_scored("ungated", "Ungated", origin))
        ordered += candidates.with_hindsight()
    note = "baseline" if detector.is_baseline else "earlier score" if detector.is_earlier else ""
    return PageDetector(detector.label, note, detector, ordered, found[0], not detector.is_baseline)


def page_detectors(score: LastScore) -> list[PageDetector]:
    """The named detectors, then the user's present set-up if the score had one, then the baselines."""
    detectors = [_page_detector(each) for each in score.detectors if not each.is_baseline]
    if current := _Candidates(score.detectors[0]).current():
        note = (
            score.shareable["current"]["description"]
            if current.policy.is_timer
            else score.shareable["current"]["detector"]
        )
        detectors.append(PageDetector("your set-up", note, score.detectors[0], [current], current, False))
    return detectors + [_page_detector(each) for each in score.detectors if each.is_baseline]
