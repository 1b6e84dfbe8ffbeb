"""Detectors on a run's turns: their probabilities over time, and the policies chosen for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracekit import defaults
from tracekit.detectors.base import Detector
from tracekit.detectors.fusion import Fusion
from tracekit.errors import TracekitError, require_range
from tracekit.labelling.partials import require_view
from tracekit.policy import Policy
from tracekit.scoring.selection import leaves, select
from tracekit.scoring.sweep import Steps, steps_in
from tracekit.scoring.timeline import Timeline, Track, holds, is_pause
from tracekit.scoring.tuning import PauseLengths, choose_policies
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.storage.run import Run
from tracekit.storage.splits import run_splits


@dataclass(frozen=True, slots=True)
class Conditions:
    """What is scored, and how the app is modelled."""

    split: str | None = None
    view: str | None = None  # None is the view that the detectors were trained on.
    within: int = defaults.WITHIN
    asr_latency_ms: int = 0
    poll_ms: int = 0

    def __post_init__(self) -> None:
        require_range("--within", self.within, 0)
        require_range("--asr-latency-ms", self.asr_latency_ms, 0, 60_000)
        require_range("--poll-ms", self.poll_ms, 0, 60_000)


def _trained_view(detectors: Sequence[Detector]) -> str:
    views = {leaf.card.view for detector in detectors for leaf in leaves(detector) if leaf.card and leaf.card.method}
    if len(views) > 1:
        raise TracekitError("These detectors were trained on different views. Choose one with --view.")
    return views.pop() if views else "text"


class Evaluation:
    def __init__(
        self,
        run: Run,
        detectors: Sequence[Detector],
        conditions: Conditions,
        cached: bool = True,
        only_held_out: bool = False,
    ) -> None:
        self.header, self.traces_digest, self.conditions = run.header(), run.traces_digest(), conditions
        traces = run.traces()
        spoken = [trace for trace in traces if not trace.is_silent]
        if not spoken:
            raise TracekitError(f"No recording in {run.folder} has speech, so there is nothing to score.")
        self.no_speech, view = len(traces) - len(spoken), conditions.view or _trained_view(detectors)
        require_view(spoken, view)
        self.splits = run_splits(run, spoken)
        self._cache = ProbabilityCache(run.cache if cached else None)
        self.turns = select(spoken, self.splits, detectors, conditions.split, only_held_out, self._cache.folder)
        self.timeline = Timeline(self.turns.traces, view, conditions.asr_latency_ms, conditions.poll_ms)
        gaps = [
            (hold.end_ms - hold.start_ms, self.splits.group[t.id])
            for t in spoken
            if self.splits.side[t.id] != "test"
            for hold in holds(t)
        ]
        length_ms, group = np.array([ms for ms, _ in gaps]), np.array([group for _, group in gaps], str)
        paused = is_pause(length_ms)
        self._pause_lengths = PauseLengths(length_ms[paused], np.unique(group[paused], return_inverse=True)[1])
        self._tracks: dict[str, Track] = {}

    def track(self, detector: Detector) -> Track:
        if detector.name not in self._tracks:
            if isinstance(detector, Fusion):
                track = detector.fuse(self.timeline, list(map(self.track, detector.members)), self.turns.fitting)
            else:
                track = detector.track(self.timeline, self._cache)
            self._tracks[detector.name] = track
        return self._tracks[detector.name]

    def steps(self, detector: Detector, turns: np.ndarray | None = None) -> Steps:
        chosen = self.timeline.knows_pauses if turns is None else turns
        return steps_in(self.track(detector), self.timeline.timed_silences(chosen))

    def pauses(self, turns: np.ndarray) -> int:
        return int(self.timeline.timed_silences(turns).is_pause.sum())

    def ends(self, turns: np.ndarray) -> int:
        return int(self.timeline.timed_silences(turns).is_end.sum())

    def policies(self, detector: Detector, budgets: Sequence[float]) -> dict[float, Policy]:
        """A policy for each budget of cut-offs, from the validation turns. None if they have no pause or no end."""
        if not self.pauses(self.turns.validation) or not self.ends(self.turns.validation):
            return {}
        return choose_policies(self.steps(detector, self.turns.validation), self._pause_lengths, budgets)
