"""A run's stored score, read back for the page and the plots. No model is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracekit.policy import Policy
from tracekit.scoring.fires import OUTCOMES, Fires, gated, policy_metrics, ungated
from tracekit.scoring.results import Counts, PolicyMetrics
from tracekit.scoring.score_tables import stored_track
from tracekit.scoring.steps import end_silences, steps_in
from tracekit.scoring.timeline import Timeline, Track
from tracekit.storage.run import Run
from tracekit.storage.scores import StoredScores


@dataclass(frozen=True, slots=True)
class TurnOutcomes:
    """How a policy ends each turn. `fires` holds only for the turns in the mask `turns`."""

    fires: Fires
    turns: np.ndarray

    @property
    def counts(self) -> Counts:
        return self.fires.counts(self.turns)

    @property
    def right_but_interrupted(self) -> int:
        return self.fires.right_but_interrupted(self.turns & self.fires.timeline.has_end)


def read_metrics(stored: Mapping[str, Any]) -> PolicyMetrics:
    """A policy's figures from a score's summary. A figure that version 1 did not store is None."""
    figures: dict[str, Any] = {field.name: stored.get(field.name) for field in fields(PolicyMetrics)}
    figures["policy"] = Policy(**stored["policy"])
    return PolicyMetrics(**figures)


def is_tuned_by_folds(result: Mapping[str, Any]) -> bool:
    """False for a result of version 1, whose policies were chosen on validation turns and measured on test turns."""
    return "out_of_fold" in result


class LastScore:
    """The first detector of the last score, on the turns that were counted.

    A mode is "gated", where a policy may end the turn only in a silence, or "ungated", where the first probability
    above the threshold ends it. The ungated mode reads the text model's probability, if the detector has one.
    """

    def __init__(self, run: Run) -> None:
        scores = StoredScores(run)
        self.run, self.summary, self.detector = run, scores.summary, scores.detector
        self.settings: dict[str, Any] = self.summary["settings"]
        self.result: dict[str, Any] = self.summary["detectors"][self.detector]

        self._rows = scores.table("turns").filter(pc.field("detector") == self.detector)
        counted = set(self._rows.filter(pc.field("mode") == "ungated")["id"].to_pylist())
        self.all_traces = run.traces()
        self.traces = [trace for trace in self.all_traces if trace.id in counted]
        self._ids = [trace.id for trace in self.traces]
        self.timeline = Timeline(self.traces, *(self.settings[name] for name in ("view", "asr_latency_ms", "poll_ms")))
        self.modes = ("gated", "ungated") if self.result["gated"] else ("ungated",)
        self.tracks = {
            "gated": self._track(scores.table("probabilities")),
            "ungated": self._track(scores.table("ungated")),
        }
        self._timed = self.timeline.silences_of(self.timeline.knows_pauses)
        self._steps = steps_in(self.tracks["gated"], self.timeline.silences, self._timed)

    def _track(self, answers: pa.Table) -> Track:
        track = stored_track(answers, self.detector, self._ids)
        if not self.timeline.poll_ms and np.array_equal(track.time_ms, self.timeline.time_ms):
            return self.timeline.track(track.probability)  # There is one answer for each partial, as when scored.
        return track

    def scored_policy(self, mode: str) -> Policy:
        """The policy behind the score's counts in that mode."""
        if mode == "gated":
            return Policy(**self.result["at_threshold"]["policy"])
        if self.detector == "timer":
            return Policy.timer(self.settings["timeout_ms"])
        return Policy(self.result["threshold"], self.settings["delay_ms"], self.settings["timeout_ms"])

    def stored_outcomes(self, name: str) -> TurnOutcomes:
        """The outcomes that `score` stored under "gated", "ungated", "saved" or a budget such as "0.05"."""
        rows = self._rows.filter(pc.field("mode") == name)
        place = pc.index_in(pa.array(self._ids), rows["id"].combine_chunks())
        rows = rows.take(place)
        time_ms, latency_ms = (rows[column].cast(pa.float64()).to_numpy() for column in ("time_ms", "latency_ms"))
        outcome = pc.index_in(rows["outcome"], pa.array(OUTCOMES)).fill_null(OUTCOMES.index("missed")).to_numpy()
        is_stored = place.is_valid().to_numpy(zero_copy_only=False)
        return TurnOutcomes(Fires(self.timeline, time_ms, outcome, latency_ms), is_stored)

    def outcomes(self, policy: Policy, mode: str) -> TurnOutcomes:
        """The outcomes of one policy, worked out from the stored probabilities."""
        timeline, within = self.timeline, self.settings["within"]
        if mode == "gated":
            return TurnOutcomes(gated(timeline, end_silences(self._steps, policy), within), timeline.knows_pauses)
        return TurnOutcomes(ungated(timeline, self.tracks[mode], policy, within), np.ones(len(self.traces), bool))

    def metrics(self, policy: Policy) -> PolicyMetrics:
        """The cut-offs and latency of one gated policy, worked out from the stored probabilities."""
        return policy_metrics(self.timeline.silences, end_silences(self._steps, policy), policy, self._timed)
