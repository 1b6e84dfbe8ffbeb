"""Where each turn is ended, and what that counts as."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tracekit.policy import Policy
from tracekit.scoring.sweep import Steps
from tracekit.scoring.timeline import Timeline, Track, first_of_each, pick

OUTCOMES = ("right", "early", "missed")


@dataclass(frozen=True, slots=True)
class Fires:
    """One entry for every turn of the timeline. NaN is "not known"."""

    time_ms: np.ndarray  # Of the fire or the timeout.
    outcome: np.ndarray  # An index into OUTCOMES.
    latency_ms: np.ndarray  # From the end of speech; negative where the turn was interrupted.
    has_end: np.ndarray  # A turn whose recording stops in a pause has no outcome, and is in no count.
    knows_pauses: np.ndarray

    def counts(self, turns: np.ndarray) -> dict[str, Any]:
        """A timeout inside an unknown pause cannot be seen, so such turns give only `interrupted_at_least`."""
        turns = turns & self.has_end
        counts: dict[str, Any] = dict(
            zip(OUTCOMES, np.bincount(self.outcome[turns], minlength=3).tolist(), strict=True)
        )
        latency = self.latency_ms[turns]
        waited = latency[latency >= 0]
        counts["interrupted"] = None if np.isnan(latency).all() else int((latency < 0).sum())
        if (~np.isnan(latency) & ~self.knows_pauses[turns]).any():
            counts |= {"interrupted": None, "interrupted_at_least": counts["interrupted"]}
        counts["latency_ms"] = round(waited.mean()) if len(waited) else None
        return counts


def _judge(timeline: Timeline, time_ms: np.ndarray, fired: np.ndarray, reading: np.ndarray, within: int) -> Fires:
    latency_ms = time_ms - timeline.speech_end_ms
    is_close = pick(timeline.reading_distance, reading, within + 1) <= within
    outcome = np.where(fired, np.where(is_close | (latency_ms >= 0), 0, 1), 2)
    return Fires(time_ms, outcome, latency_ms, timeline.has_end, timeline.knows_pauses)


def ungated(timeline: Timeline, track: Track, policy: Policy, within: int) -> Fires:
    """The first answer above the threshold fires, even during speech, unless the timeout came first."""
    count, silences = len(timeline.traces), timeline.silences
    answer = first_of_each(track.turn, track.probability > policy.threshold, count)
    fire_ms = pick(track.time_ms, answer, np.nan)
    outlasting = first_of_each(silences.turn, silences.length_ms > policy.timeout_ms, count)
    timeout_ms = pick(silences.start_ms, outlasting, np.nan) + policy.timeout_ms
    if track.time_ms is timeline.time_ms:  # An answer for each partial, which tells apart two of the same time.
        reading = pick(timeline.reading, answer, -1)
    else:
        reading = timeline.reading_at(np.arange(count), pick(track.time_ms, answer, 0))
    return _judge(timeline, np.fmin(fire_ms, timeout_ms), (answer >= 0) & ~(fire_ms > timeout_ms), reading, within)


def gated(timeline: Timeline, steps: Steps, policy: Policy, within: int) -> Fires:
    """The policy as a live app runs it. Holds only for turns whose silences `steps` covers."""
    count, silences = len(timeline.traces), steps.silences
    needed_ms = steps.quiet_needed_ms(policy.threshold, policy.delay_ms)
    after_ms = np.minimum(needed_ms, policy.timeout_ms)
    first = first_of_each(silences.turn, after_ms < silences.length_ms, count)
    reading = timeline.reading_at(np.arange(count), pick(silences.start_ms + after_ms, first, 0))
    fired = pick(needed_ms <= policy.timeout_ms, first, False)
    return _judge(timeline, pick(silences.start_ms + after_ms, first, np.nan), fired, reading, within)


def policy_figures(steps: Steps, policy: Policy, turns: np.ndarray) -> dict[str, Any]:
    """Cut-offs and latency on the chosen turns. Every end counts, also one whose turn was cut off earlier."""
    silences = steps.silences
    needed_ms = steps.quiet_needed_ms(policy.threshold, policy.delay_ms)
    after_ms, chosen = np.minimum(needed_ms, policy.timeout_ms), turns[silences.turn]
    is_cut, pauses, ends = (
        chosen & (after_ms < silences.length_ms),
        chosen & silences.is_pause,
        chosen & silences.is_end,
    )
    latency, count = after_ms[ends], len(np.unique(silences.turn[chosen]))
    figures: dict[str, Any] = {"turns": count, "pauses": int(pauses.sum()), "cutoffs": int(is_cut[pauses].sum())}
    return figures | {
        "cutoff_rate": figures["cutoffs"] / figures["pauses"] if figures["pauses"] else None,
        "turn_cutoff_rate": len(np.unique(silences.turn[is_cut & ~ends])) / count if count else None,
        "latency_ms": round(latency.mean()) if len(latency) else None,
        "median_latency_ms": round(np.median(latency)) if len(latency) else None,
        "p90_latency_ms": round(np.percentile(latency, 90)) if len(latency) else None,
        "timeout_share": float(np.mean(needed_ms[ends] > policy.timeout_ms)) if len(latency) else None,
    }
