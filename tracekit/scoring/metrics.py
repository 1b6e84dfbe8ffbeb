"""Every figure for one detector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tracekit import defaults
from tracekit.policy import Policy
from tracekit.scoring import eot_bench
from tracekit.scoring.auc import auc
from tracekit.scoring.evaluation import DetectorOnRun
from tracekit.scoring.fires import Fires, candidate_thresholds, gated, policy_metrics, ungated
from tracekit.scoring.intervals import compare
from tracekit.scoring.observations import Observations
from tracekit.scoring.policy_search import PolicySearch
from tracekit.scoring.results import BestThreshold, CurvePoint, PolicyMetrics, SliceMetrics, TunedMetrics
from tracekit.scoring.steps import Endings, end_silences
from tracekit.scoring.timeline import Track, first_of_each, pick
from tracekit.scoring.tuning import cross_validate

CURVE_SHARES = (0, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1, 0.15, 0.2, 0.27, 0.35, 0.5)


@dataclass(frozen=True, slots=True)
class GivenPolicy:
    """The parts of a policy that the user named."""

    threshold: float | None = None
    delay_ms: int | None = None
    timeout_ms: int | None = None
    waits: Sequence[tuple[float, int]] = ()

    def __post_init__(self) -> None:
        self.completed(None)  # Refuses bad values before any model is loaded.

    def __bool__(self) -> bool:
        return self != GivenPolicy(waits=self.waits) or bool(self.waits)

    def completed(self, saved: Policy | None) -> Policy:
        """The rest comes from the given `waits`, else from a saved graded policy, else from the defaults."""
        if self.waits:
            base = Policy.graded(self.waits)
        elif saved and saved.waits and self.threshold is None:
            base = saved
        else:
            base = Policy(saved.threshold if saved else defaults.THRESHOLD)
        named = {"threshold": self.threshold, "delay_ms": self.delay_ms, "timeout_ms": self.timeout_ms}
        changes: dict[str, Any] = {name: value for name, value in named.items() if value is not None}
        return replace(base, **changes)


class Measured:
    """How a policy ends the silences of some turns."""

    def __init__(self, on_run: DetectorOnRun, policy: Policy, endings: Endings, turns: np.ndarray) -> None:
        self.timeline, self._group = on_run.timeline, on_run.evaluation.group
        self.policy, self.endings, self.turns = policy, endings, turns & on_run.timeline.knows_pauses

    def metrics(self, turns: np.ndarray | bool = True) -> PolicyMetrics:
        chosen = self.timeline.silences_of(self.turns & turns)
        return policy_metrics(self.timeline.silences, self.endings, self.policy, chosen)

    def against(self, rivals: Mapping[str, "Measured"], tuning_pauses: int) -> TunedMetrics:
        """Its figures, and a comparison with each rival on the turns that both cover."""
        silences, versus = self.timeline.silences, {}
        for name, rival in rivals.items():
            shared = self.timeline.silences_of(self.turns & rival.turns)
            group = self._group[silences.turn]
            if found := compare(silences, self.endings, rival.endings, shared, group, tuned_timer=name == "timer"):
                versus[name] = found
        return TunedMetrics(self.metrics(), tuning_pauses, versus)


def measure_given(on_run: DetectorOnRun, observations: Observations, given: GivenPolicy, turns: np.ndarray) -> Measured:
    """The policy that was given. If none was, the detector's saved modes, else the default policy."""
    saved = on_run.detector.policy
    if saved and not given:
        return Measured(on_run, saved, observations.endings(on_run.modes), turns)
    policy = given.completed(saved)
    if not on_run.detector.members and not on_run.detector.combines:
        policy = Policy.timer(policy.timeout_ms)
    return Measured(on_run, policy, end_silences(on_run.steps(observations), policy), turns)


class CrossValidation:
    """A detector's tuned policies, each measured on speakers that it was not chosen on."""

    def __init__(self, on_run: DetectorOnRun, budgets: Sequence[float]) -> None:
        self._on_run, detector = on_run, on_run.detector
        by_language = any(mode.by_language for mode in detector.modes.values())
        observations = on_run.observations(on_run.held_out_turns, held_out=True)
        self._endings = cross_validate(observations, on_run.evaluation.group, budgets, by_language)
        self._policies = {budget: modes[detector.inputs].policy for budget, modes in on_run.tuned(budgets).items()}
        self.tuning_pauses = on_run.timeline.count_pauses(on_run.tuning_turns)
        self.has_folds = bool((on_run.held_out_turns & on_run.trained).any())

    def at(self, budget: float, out_of_fold: bool) -> Measured:
        """On the turns that no member was trained on and, if `out_of_fold`, on those with stored answers too."""
        turns = self._on_run.held_out_turns & (out_of_fold | ~self._on_run.trained)
        return Measured(self._on_run, self._policies[budget], self._endings[budget], turns)


class CountedTurns:
    """A detector on the turns that are counted, under the given policy and under its saved one."""

    def __init__(self, on_run: DetectorOnRun, turns: np.ndarray, given: GivenPolicy, within: int) -> None:
        self.on_run, self.turns, self._within = on_run, turns, within
        timeline, saved = on_run.timeline, on_run.detector.policy
        observations = on_run.observations(turns)
        self.steps = on_run.steps(observations)
        # A graded policy's threshold is for the combiner's probability, and the ungated counts read the text model's.
        threshold = given.completed(saved).threshold
        if given.threshold is None and saved and (saved.waits or on_run.detector.combines):
            threshold = on_run.detector.training.get("row_threshold", defaults.THRESHOLD)
        self.counts_policy = replace(given, threshold=threshold, waits=()).completed(None)
        self.given = measure_given(on_run, observations, given or GivenPolicy(threshold), turns)
        self.saved = measure_given(on_run, observations, GivenPolicy(), turns) if saved else None
        self.ungated_track = self._ungated_track(turns)
        self.fires: dict[str, Fires] = {"ungated": ungated(timeline, self.ungated_track, self.counts_policy, within)}
        if self.given.turns.any():
            self.fires["gated"] = gated(timeline, self.given.endings, within)
            if self.saved:
                self.fires["saved"] = gated(timeline, self.saved.endings, within)

    def _ungated_track(self, turns: np.ndarray, held_out: bool = False) -> Track:
        on_run = self.on_run
        if on_run.detector.inputs != "audio":
            return on_run.text_track(turns, held_out)
        return on_run.track(turns, on_run.steps(on_run.observations(turns, held_out)))

    @cached_property
    def track(self) -> Track:
        return self.on_run.track(self.turns, self.steps)

    def on(self, turns: np.ndarray | bool = True) -> SliceMetrics:
        """The counts, cut-offs and latency within those turns."""
        timed = self.given.turns & turns
        counted, is_timed = {"ungated": self.turns & turns, "gated": timed, "saved": timed}, timed.any()
        return SliceMetrics(
            self.fires["ungated"].counts(counted["ungated"]),
            self.fires["gated"].counts(counted["gated"]) if is_timed else None,
            {mode: fires.right_but_interrupted(counted[mode]) for mode, fires in self.fires.items()},
            self.given.metrics(turns) if is_timed else None,
            self.saved.metrics(turns) if self.saved and is_timed else None,
            self.fires["saved"].counts(counted["saved"]) if self.saved and is_timed else None,
        )

    def best_threshold(self) -> BestThreshold | None:
        """The threshold with the most right ungated fires on validation turns, and its counts on test turns."""
        on_run, timeline = self.on_run, self.on_run.timeline
        validation = (on_run.evaluation.side == "validation") & on_run.held_out_turns & timeline.has_end
        test = (on_run.evaluation.side == "test") & ~on_run.seen & timeline.has_end
        if not validation.any() or not test.any():
            return None

        def fires(track: Track, threshold: float) -> Fires:
            return ungated(timeline, track, replace(self.counts_policy, threshold=threshold), self._within)

        highs = self._ungated_track(validation, held_out=True).new_highs(validation)
        candidates = candidate_thresholds(highs.probability)[::-1].tolist()
        best = max(candidates, key=lambda threshold: fires(highs, threshold).counts(validation).right)
        return BestThreshold(best, int(test.sum()), fires(self._ungated_track(test), best).counts(test))

    def aucs(self) -> tuple[float | None, float | None]:
        """Of ends against pauses, by the first answer from 200 ms into the silence: overall and at equal word count."""
        timeline, silences, steps = self.on_run.timeline, self.on_run.timeline.silences, self.steps
        waited_ms = defaults.DELAY_MS + max(self.on_run.detector.conditions.model_ms.values(), default=0)
        is_read = (steps.end_ms >= defaults.DELAY_MS) & (steps.start_ms <= waited_ms) & (steps.probability >= 0)
        is_read &= (steps.end_ms > defaults.DELAY_MS) | (steps.end_ms == silences.length_ms[steps.silence])
        chosen = timeline.silences_of(self.turns) & (silences.is_pause | silences.is_end)
        scores = pick(steps.probability, first_of_each(steps.silence, is_read, len(chosen)), 0)[chosen]
        reading = timeline.reading_at(silences.turn[chosen], silences.start_ms[chosen] + defaults.DELAY_MS)
        is_end = silences.is_end[chosen]
        return auc(scores, is_end), auc(scores, is_end, pick(timeline.reading_words, reading, 0))

    def eot_bench(self, spans: eot_bench.Spans) -> dict[str, float | None] | None:
        if not self.on_run.timeline.count_ends(self.turns):
            return None
        latched = eot_bench.latched_steps(spans, eot_bench.predict(spans, self.track))
        return eot_bench.headlines(eot_bench.grid(latched, self.on_run.name == "timer"))

    def curve(self) -> list[CurvePoint] | None:
        """The quickest policy at each rate of cut-offs, tuned on these very turns and with no margin."""
        timeline = self.on_run.timeline
        if not timeline.count_pauses(self.turns) or not timeline.count_ends(self.turns):
            return None
        chosen = timeline.silences_of(self.turns)
        search, points = PolicySearch(self.steps, np.full(len(chosen), np.inf), chosen), list[CurvePoint]()
        for allowed in sorted({int(share * search.pauses) for share in CURVE_SHARES}):
            policy = search.quickest(allowed)
            found = policy_metrics(timeline.silences, end_silences(self.steps, policy), policy, chosen)
            if not points or (found.latency_ms or 0) < points[-1].latency_ms:
                points.append(CurvePoint(policy, found.cutoff_rate or 0, found.latency_ms or 0))
        return points
