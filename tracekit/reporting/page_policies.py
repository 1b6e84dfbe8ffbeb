"""The handful of policies that the page steps through, and how each turn ends under them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tracekit.policy import Policy
from tracekit.reporting.last_score import LastScore, TurnOutcomes, is_tuned_by_folds, read_metrics
from tracekit.reporting.score_command import ScoreCommand
from tracekit.scoring.fires import OUTCOMES, candidate_thresholds
from tracekit.scoring.results import PolicyMetrics
from tracekit.scoring.verdict import share

CURVE_CUTOFF_RATES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35)
UNGATED_THRESHOLDS = 5


@dataclass(frozen=True, slots=True)
class PagePolicy:
    """A policy that the reader of the page can choose."""

    title: str
    origin: str  # How the policy was chosen, and so how far its figures can be trusted.
    policy: Policy
    outcomes: TurnOutcomes
    metrics: PolicyMetrics | None  # Cut-offs and latency. Only a gated policy has them.
    command: str  # The `tracekit score` command that measures it again.
    is_alone: bool = True  # False if other policies ended some of the turns, such as a fold's or a language's.

    @property
    def mode(self) -> str:
        return "gated" if self.metrics else "ungated"

    @property
    def threshold_line(self) -> float | None:
        """The threshold to draw, if one threshold explains every fire."""
        return self.policy.threshold if self.is_alone and not self.policy.waits and not self.policy.is_timer else None

    def worst_first(self) -> list[int]:
        """Its turns: early fires and then other interruptions, by the speech that was lost, then the longest waits."""
        fires = self.outcomes.fires
        latency_ms = np.nan_to_num(fires.latency_ms)
        is_early, is_missed = (fires.outcome == OUTCOMES.index(name) for name in ("early", "missed"))
        order = np.lexsort((-np.abs(latency_ms), ~is_missed, latency_ms >= 0, ~is_early))
        return order[(self.outcomes.turns & fires.timeline.has_end)[order]].tolist()


class _Candidates:
    """The policies that a score has to offer. In each list, the page opens with the first."""

    def __init__(self, score: LastScore) -> None:
        self._score, self._command = score, ScoreCommand(score)

    def _computed(self, title: str, origin: str, policy: Policy, mode: str) -> PagePolicy:
        metrics = self._score.metrics(policy) if mode == "gated" else None
        outcomes = self._score.outcomes(policy, mode)
        return PagePolicy(title, origin, policy, outcomes, metrics, self._command.for_policy(policy))

    def as_scored(self, mode: str, title: str = "As scored", origin: str = "") -> PagePolicy:
        score, policy = self._score, self._score.scored_policy(mode)
        metrics = read_metrics(score.result["at_threshold"]) if mode == "gated" else None
        origin = origin or f"The last score's {mode} counts are of this policy."
        return PagePolicy(title, origin, policy, score.stored_outcomes(mode), metrics, self._command.for_policy(policy))

    def _saved(self) -> PagePolicy:
        metrics, outcomes = read_metrics(self._score.result["saved"]), self._score.stored_outcomes("saved")
        alone_ms = self._score.outcomes(metrics.policy, "gated").fires.time_ms
        is_alone = np.array_equal(alone_ms[outcomes.turns], outcomes.fires.time_ms[outcomes.turns], equal_nan=True)
        origin = "This policy is saved with the detector."
        if not is_alone:
            origin += " Some turns were ended by its other policies, which are for a language or for fewer inputs."
        return PagePolicy("Saved", origin, metrics.policy, outcomes, metrics, self._command.for_saved(), is_alone)

    def _budgets(self) -> Iterator[PagePolicy]:
        for budget, stored in (self._score.result["budgets"] or {}).items():
            title, metrics = f"{share(float(budget))} budget", read_metrics(stored)
            cost = f"{metrics.cutoffs:,} of {metrics.pauses:,} pauses"
            if not is_tuned_by_folds(self._score.result):
                origin = (
                    f"Chosen on validation turns. On the {metrics.turns:,} test turns alone it cuts off {cost} "
                    f"and waits {metrics.latency_ms:,} ms."
                )
                yield self._computed(title, origin, metrics.policy, "gated")
            elif (outcomes := self._score.stored_outcomes(budget)).turns.any():
                origin = (
                    "Tuning would save this policy. The figures come from folds of speakers: each turn was ended by a "
                    f"policy that was tuned in the same way on the other folds. These cut off {cost} in the "
                    f"{metrics.turns:,} turns that the detector was not trained on."
                )
                if (shown := int(outcomes.turns.sum())) < metrics.turns:
                    origin += f" The counts below cover the {shown:,} of them that are on this page."
                command = self._command.for_budget(budget)
                yield PagePolicy(title, origin, metrics.policy, outcomes, metrics, command, is_alone=False)

    def gated(self) -> list[PagePolicy]:
        score, found = self._score, [self.as_scored("gated")]
        if score.result["saved"]:
            is_given = score.summary.get("is_policy_given", score.settings["threshold"] is not None)
            found.insert(1 if is_given else 0, self._saved())
        found += self._budgets()
        for rate in CURVE_CUTOFF_RATES if score.result["curve"] else ():
            point = min(score.result["curve"], key=lambda point: abs(point["cutoff_rate"] - rate))
            if (policy := Policy(**point["policy"])) not in [each.policy for each in found if each.is_alone]:
                origin = "Tuned on the turns shown here, so expect it to do worse on new ones."
                found.append(self._computed("On the curve", origin, policy, "gated"))
        return found

    def ungated(self) -> list[PagePolicy]:
        """Without pause times, only the threshold can be stepped through."""
        score, found = self._score, [self.as_scored("ungated")]
        scored, highs = found[0].policy, score.tracks["ungated"].new_highs(found[0].outcomes.turns)
        if not len(highs.turn):
            return found
        if best := score.result["most_right"]:
            origin = "The threshold with the most right fires on validation turns."
            found.append(self._computed("Tuned", origin, replace(scored, threshold=best["threshold"]), "ungated"))
        shares = np.linspace(0.2, 0.95, UNGATED_THRESHOLDS)
        spread = np.quantile(candidate_thresholds(highs.probability), shares, method="lower")
        for threshold in sorted(set(spread.tolist()) - {each.policy.threshold for each in found}):
            origin = "One of a few thresholds spread over the probabilities of the turns shown here."
            found.append(self._computed("Threshold", origin, replace(scored, threshold=threshold), "ungated"))
        return found


def _boldness(each: PagePolicy) -> tuple[float, ...]:
    if each.metrics:
        return each.metrics.cutoff_rate or 0, -(each.metrics.latency_ms or 0)
    return (-each.policy.threshold,)


def page_policies(score: LastScore) -> tuple[list[PagePolicy], int]:
    """The policies from cautious to bold, and the index of the one that the page opens with."""
    candidates, is_gated = _Candidates(score), "gated" in score.modes
    found = candidates.gated() if is_gated else candidates.ungated()
    ordered = sorted(found, key=_boldness)
    if is_gated:
        origin = "This is how the ungated counts fire: at once, even while the speaker is talking."
        ordered.append(candidates.as_scored("ungated", "Ungated", origin))
    return ordered, next(index for index, each in enumerate(ordered) if each is found[0])
