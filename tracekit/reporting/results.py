"""The latest score's turns and probabilities, ready to be counted under any policy without a model."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from tracekit.policy import Policy
from tracekit.scoring.fires import Fires, gated, ungated
from tracekit.scoring.stored import StoredScores
from tracekit.scoring.sweep import steps_in
from tracekit.scoring.timeline import Timeline
from tracekit.storage.run import Run


class Results:
    """Of the first detector that was scored, on the turns that were counted."""

    def __init__(self, run: Run) -> None:
        scores = StoredScores(run)
        self.run, self.summary, self.detector = run, scores.summary, scores.detector
        self.settings: dict[str, Any] = self.summary["settings"]
        self.figures: dict[str, Any] = self.summary["detectors"][self.detector]
        self.policy = Policy(self.figures["threshold"], self.settings["delay_ms"], self.settings["timeout_ms"])

        outcomes = scores.outcomes().filter(pc.field("mode") == "ungated")
        counted = set(outcomes["id"].unique().to_pylist())
        self.all_traces = run.traces()
        self.traces = [trace for trace in self.all_traces if trace.id in counted]
        self.timeline = timeline = Timeline(
            self.traces, *(self.settings[name] for name in ("view", "asr_latency_ms", "poll_ms"))
        )
        self.track = scores.track([trace.id for trace in self.traces])
        if not timeline.poll_ms and np.array_equal(self.track.time_ms, timeline.time_ms):
            self.track = timeline.track(self.track.probability)  # One answer a partial, as it was scored.
        self.steps = steps_in(self.track, timeline.timed_silences(timeline.knows_pauses))
        self.modes = ("gated", "ungated") if timeline.knows_pauses.any() else ("ungated",)

    def counted(self, mode: str) -> np.ndarray:
        return self.timeline.knows_pauses | (mode == "ungated")

    def fires(self, policy: Policy, mode: str) -> Fires:
        if mode == "gated":
            return gated(self.timeline, self.steps, policy, self.settings["within"])
        return ungated(self.timeline, self.track, policy, self.settings["within"])

    def counts(self, policy: Policy, mode: str) -> dict[str, Any]:
        return self.fires(policy, mode).counts(self.counted(mode))
