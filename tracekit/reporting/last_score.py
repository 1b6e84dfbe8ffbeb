"""A run's stored score, read back for the page and the plots. No model is loaded."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracekit.policy import NO_ANSWER, Policy
from tracekit.reporting.local_paths import without_paths
from tracekit.reporting.outcomes import TurnOutcomes
from tracekit.scoring.fires import OUTCOMES, Fires, gated, policy_metrics, ungated
from tracekit.scoring.results import PolicyMetrics
from tracekit.scoring.score_tables import stored_track
from tracekit.scoring.steps import Steps, end_silences, steps_in
from tracekit.scoring.timeline import Timeline, Track
from tracekit.storage.run import Run
from tracekit.storage.scores import StoredScores


def read_metrics(stored: Mapping[str, Any]) -> PolicyMetrics:
    """A policy's figures from a score's summary. A figure that version 1 did not store is None."""
    figures: dict[str, Any] = {field.name: stored.get(field.name) for field in fields(PolicyMetrics)}
    figures["policy"] = Policy(**stored["policy"])
    return PolicyMetrics(**figures)


def is_tuned_by_folds(result: Mapping[str, Any]) -> bool:
    """False for a result of version 1, whose policies were chosen on validation turns and measured on test turns."""
    return "out_of_fold" in result


class LastScore:
    """The last score of a run.

    Attributes:
        summary: What `score --json` printed.
        shareable: The same, with the paths of local detectors and models cut to their last folders.
        traces: The turns that were counted for any of its detectors. Arrays over turns have this order.
        detectors: Those that were named, the baselines, and those that were kept from an earlier score.
    """

    def __init__(self, run: Run) -> None:
        stored = StoredScores(run)
        self.run, self.summary, self.table = stored.run, stored.summary, cache(stored.table)
        self.shareable = without_paths(self.summary, run.header()["settings"].get("model"))
        counted = set(self.table("turns").filter(pc.field("mode") == "ungated")["id"].unique().to_pylist())
        self.all_traces = self.run.traces()
        self.traces = [trace for trace in self.all_traces if trace.id in counted]
        self.ids = [trace.id for trace in self.traces]
        self.timeline = cache(lambda *conditions: Timeline(self.traces, *conditions))
        names = zip(self.summary["detectors"], self.shareable["detectors"], strict=True)
        self.detectors = [ScoredDetector(self, name, label) for name, label in names]

    def stored_outcomes(self, detector: str, mode: str, timeline: Timeline) -> TurnOutcomes:
        """The outcomes that `score` stored under "gated", "ungated", "saved", "current" or a budget such as "0.05"."""
        rows = self.table("turns").filter((pc.field("detector") == detector) & (pc.field("mode") == mode))
        place = pc.index_in(pa.array(self.ids), rows["id"].combine_chunks())
        rows = rows.take(place)
        time_ms, latency_ms = (rows[column].cast(pa.float64()).to_numpy() for column in ("time_ms", "latency_ms"))
        outcome = pc.index_in(rows["outcome"], pa.array(OUTCOMES)).fill_null(OUTCOMES.index("missed")).to_numpy()
        is_stored = place.is_valid().to_numpy(zero_copy_only=False)
        return TurnOutcomes(Fires(timeline, time_ms, outcome, latency_ms), is_stored)


class ScoredDetector:
    """One detector of a score, under the settings that it was scored with.

    A mode is "gated", where a policy may end the turn only in a silence, or "ungated", where the first probability
    above the threshold ends it. The ungated mode reads the text model's probability, if the detector has one.

    Attributes:
        name: As the user gave it.
        label: Its name on the page, which has no local path.
        result: Its entry in the summary.
        origin: The `signature`, `settings`, `split` and `current` of the score that it comes from.
    """

    def __init__(self, score: LastScore, name: str, label: str) -> None:
        self.score, self.name, self.label = score, name, label
        self.result: dict[str, Any] = score.summary["detectors"][name]
        self.is_baseline, self.is_earlier = self.result["is_baseline"], "earlier_score" in self.result
        self.origin: dict[str, Any] = self.result.get("earlier_score", score.summary)
        self.settings: dict[str, Any] = self.origin["settings"]
        self.modes = ("gated", "ungated") if self.result["gated"] else ("ungated",)

    @cached_property
    def timeline(self) -> Timeline:
        return self.score.timeline(*(self.settings[name] for name in ("view", "asr_latency_ms", "poll_ms")))

    @cached_property
    def counted(self) -> np.ndarray:
        """A mask of the turns that its counts cover."""
        return self.score.stored_outcomes(self.name, "ungated", self.timeline).turns

    @cached_property
    def tracks(self) -> dict[str, Track]:
        """Its probability in each mode. A baseline's is not stored, so its tracks are empty."""
        return {"gated": self._track("probabilities"), "ungated": self._track("ungated")}

    def _track(self, table: str) -> Track:
        track, timeline = stored_track(self.score.table(table), self.name, self.score.ids), self.timeline
        is_counted = self.counted[timeline.turn]
        if timeline.poll_ms or not np.array_equal(track.time_ms, timeline.time_ms[is_counted]):
            return track
        probability = np.full(len(is_counted), NO_ANSWER)
        probability[is_counted] = track.probability
        return timeline.track(probability)  # There is one answer for each partial, as when it was scored.

    def member_tracks(self) -> dict[str, Track]:
        """What each member said in the silences, if it is a combined detector. All tracks have the same times."""
        rows = self.score.table("members").filter(pc.field("detector") == self.name)
        return {
            member: stored_track(rows.filter(pc.field("member") == member), self.name, self.score.ids)
            for member in rows["member"].unique().to_pylist()
        }

    @cached_property
    def _steps(self) -> Steps:
        return steps_in(self.tracks["gated"], self.timeline.silences, self.timeline.silences_of(self.counted))

    def scored_policy(self, mode: str) -> Policy:
        """The policy behind the score's counts in that mode."""
        if mode == "gated":
            return Policy(**self.result["at_threshold"]["policy"])
        if self.name == "timer":
            return Policy.timer(self.settings["timeout_ms"])
        return Policy(self.result["threshold"], self.settings["delay_ms"], self.settings["timeout_ms"])

    def stored_outcomes(self, mode: str, detector: str | None = None) -> TurnOutcomes:
        """Its stored outcomes in that mode, or those of another `detector`, on its counted turns."""
        stored = self.score.stored_outcomes(detector or self.name, mode, self.timeline)
        return TurnOutcomes(stored.fires, stored.turns & self.counted)

    def outcomes(self, policy: Policy, mode: str) -> TurnOutcomes:
        """The outcomes of one policy, worked out from the stored probabilities."""
        timeline, within = self.timeline, self.settings["within"]
        if mode == "ungated":
            return TurnOutcomes(ungated(timeline, self.tracks[mode], policy, within), self.counted)
        fires = gated(timeline, end_silences(self._steps, policy), within)
        return TurnOutcomes(fires, self.counted & timeline.knows_pauses)

    def metrics(self, policy: Policy) -> PolicyMetrics:
        """The cut-offs and latency of one gated policy, worked out from the stored probabilities."""
        chosen = self.timeline.silences_of(self.counted)
        return policy_metrics(self.timeline.silences, end_silences(self._steps, policy), policy, chosen)
