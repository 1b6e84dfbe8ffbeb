"""Every figure for one detector."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tracekit.defaults import DELAY_MS
from tracekit.detectors.base import Detector
from tracekit.policy import Policy
from tracekit.scoring import eot_bench
from tracekit.scoring.evaluation import Evaluation
from tracekit.scoring.fires import Fires, gated, policy_figures, ungated
from tracekit.scoring.statistics import auc, group_totals, paired_difference
from tracekit.scoring.timeline import Track, pick
from tracekit.scoring.tuning import BUDGETS, candidate_thresholds, frontier, sweep_policies
from tracekit.scoring.verdict import standing, why_no_budgets


class Figures:
    """`policy` gives the counts. Tuned policies are reported on test turns, whatever split is counted."""

    def __init__(self, evaluation: Evaluation, detector: Detector, policy: Policy) -> None:
        self.evaluation, self.detector, self.policy = evaluation, detector, policy
        self.track, self.steps = evaluation.track(detector), evaluation.steps(detector)
        timeline, self.turns, within = evaluation.timeline, evaluation.turns, evaluation.conditions.within
        self.tuned = {} if why_no_budgets(evaluation) else evaluation.policies(detector, BUDGETS)
        self.saved = detector.card.policy if detector.card else None
        timed = self.turns.scored & timeline.knows_pauses
        # For each way of firing: where the turns ended, and which turns that is reported for.
        self.fires: dict[str, tuple[Fires, np.ndarray]] = {
            "ungated": (ungated(timeline, self.track, policy, within), self.turns.scored)
        }
        if timed.any():
            self.fires["gated"] = gated(timeline, self.steps, policy, within), timed
            if self.saved:
                self.fires["saved"] = gated(timeline, self.steps, self.saved, within), timed
        for budget, tuned in self.tuned.items():
            self.fires[str(budget)] = (
                gated(timeline, self.steps, tuned, within),
                self.turns.test & timeline.knows_pauses,
            )

    def on(self, turns: np.ndarray | bool = True) -> dict[str, Any]:
        """Counts, cut-offs and latency, within those turns."""
        counts = {mode: fires.counts(among & turns) for mode, (fires, among) in self.fires.items()}
        is_timed = "gated" in counts and (self.fires["gated"][1] & turns).any()

        def figures(policy: Policy, mode: str) -> dict[str, Any]:
            return {"policy": asdict(policy), **policy_figures(self.steps, policy, self.fires[mode][1] & turns)}

        return {
            "ungated": counts["ungated"],
            "gated": counts["gated"] if is_timed else None,
            "at_threshold": figures(self.policy, "gated") if is_timed else None,
            "saved": figures(self.saved, "saved") if self.saved and is_timed else None,
            "budgets": {str(budget): figures(policy, str(budget)) for budget, policy in self.tuned.items()} or None,
        }

    def summary(self, spans: eot_bench.Spans, rivals: dict[str, "Figures"]) -> dict[str, Any]:
        result = {"threshold": self.policy.threshold, **self.on()}
        for budget in self.tuned:
            result["budgets"][str(budget)] |= self._comparison(budget, rivals)
        latched = eot_bench.latched_steps(spans, eot_bench.predict(spans, self.track))
        swept = sweep_policies(self.evaluation.steps(self.detector, self.turns.scored))
        has_ends = self.evaluation.ends(self.turns.scored) > 0  # Without one, no policy has a latency.
        return result | {
            "most_right": self._most_right(),
            **self._auc(),
            "eot_bench": eot_bench.headlines(eot_bench.grid(latched, self.detector.name == "timer"))
            if has_ends
            else None,
            "curve": [point._asdict() | {"policy": asdict(point.policy)} for point in frontier(swept)]
            if swept.pauses and has_ends
            else None,
            "seen_turns": self._counted(self.turns.seen),
            "seen_speaker_turns": self._counted(self.turns.seen_speaker),
            "seen_sentence_turns": self._counted(self.turns.seen_sentence),
            "fingerprint": self.detector.fingerprint,
        }

    def _counted(self, masks: dict[str, np.ndarray]) -> int:
        return int((masks[self.detector.name] & self.turns.scored).sum())

    def _comparison(self, budget: float, rivals: dict[str, "Figures"]) -> dict[str, Any]:
        test, silences = self.turns.test, self.steps.silences
        ours = policy_figures(self.steps, self.tuned[budget], test)
        # The timer that, with hindsight, cuts off just as many test pauses.
        lengths = np.sort(silences.length_ms[silences.is_pause & test[silences.turn]])[::-1]
        ours["timer_at_equal_cutoffs_ms"] = int(np.append(lengths, 0)[ours["cutoffs"]])
        ours["validation_pauses"], ours["versus"] = self.evaluation.pauses(self.turns.validation), {}
        totals = group_totals(self.steps, self.tuned[budget], test, self.turns.group)
        for name, rival in rivals.items():
            if rival is not self:
                difference = paired_difference(
                    totals, group_totals(rival.steps, rival.tuned[budget], test, self.turns.group)
                )
                theirs = policy_figures(rival.steps, rival.tuned[budget], test)
                ours["versus"][name] = difference | {"standing": standing(ours, theirs, difference, budget)}
        return ours

    def _most_right(self) -> dict[str, Any] | None:
        """The threshold with the most right ungated fires on validation turns, and its counts on test turns."""
        timeline, turns, within = self.evaluation.timeline, self.turns, self.evaluation.conditions.within
        if not (turns.validation & timeline.has_end).any() or not (test := turns.test & timeline.has_end).any():
            return None
        validation = self.track.records(turns.validation)

        def counts(track: Track, threshold: float, chosen: np.ndarray) -> dict[str, Any]:
            return ungated(timeline, track, replace(self.policy, threshold=threshold), within).counts(chosen)

        candidates = candidate_thresholds(validation.probability)[::-1].tolist()
        best = max(candidates, key=lambda threshold: counts(validation, threshold, turns.validation)["right"])
        return {"threshold": best, "turns": int(test.sum()), **counts(self.track, best, test)}

    def _auc(self) -> dict[str, float | None]:
        """Of ends against pauses, 200 ms into the silence."""
        timeline = self.evaluation.timeline
        silences = timeline.timed_silences(self.turns.scored)
        silences = silences.where(silences.is_pause | silences.is_end)
        moment = silences.turn, silences.start_ms + DELAY_MS
        scores, lengths = (
            np.maximum(self.track.at(*moment), 0),
            pick(timeline.reading_words, timeline.reading_at(*moment), 0),
        )
        return {"auc": auc(scores, silences.is_end), "auc_equal_words": auc(scores, silences.is_end, lengths)}
