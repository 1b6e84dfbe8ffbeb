"""Where each turn is ended, and whether that was on the right partial."""

from dataclasses import dataclass

import numpy as np

from tracekit.policy import Policy
from tracekit.scoring.results import Counts, PolicyMetrics
from tracekit.scoring.steps import Endings
from tracekit.scoring.timeline import Silences, Timeline, Track, first_of_each, pick

OUTCOMES = ("right", "early", "missed")
MOST_THRESHOLDS = 100


@dataclass(frozen=True, slots=True)
class Fires:
    """One entry for every turn of the timeline. NaN is "not known"."""

    timeline: Timeline
    time_ms: np.ndarray  # Of the fire or the timeout.
    outcome: np.ndarray  # An index into OUTCOMES.
    latency_ms: np.ndarray  # From the end of speech. It is negative where the turn was interrupted.

    def counts(self, turns: np.ndarray) -> Counts:
        """A turn without an end is in no count. A timeout in an unknown pause cannot be seen, which gives a bound."""
        turns = turns & self.timeline.has_end
        right, early, missed = np.bincount(self.outcome[turns], minlength=3).tolist()
        latency = self.latency_ms[turns]
        waited = latency[latency >= 0]
        interrupted = None if np.isnan(latency).all() else int((latency < 0).sum())
        mean_ms = round(waited.mean()) if len(waited) else None
        if (~np.isnan(latency) & ~self.timeline.knows_pauses[turns]).any():
            return Counts(right, early, missed, None, mean_ms, interrupted_at_least=interrupted)
        return Counts(right, early, missed, interrupted, mean_ms)

    def right_but_interrupted(self, turns: np.ndarray) -> int:
        return int((turns & (self.outcome == OUTCOMES.index("right")) & (self.latency_ms < 0)).sum())


def _judge(timeline: Timeline, time_ms: np.ndarray, fired: np.ndarray, reading: np.ndarray, within: int) -> Fires:
    latency_ms = time_ms - timeline.speech_end_ms
    is_close = pick(timeline.reading_distance, reading, within + 1) <= within
    return Fires(timeline, time_ms, np.where(fired, np.where(is_close | (latency_ms >= 0), 0, 1), 2), latency_ms)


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


def gated(timeline: Timeline, endings: Endings, within: int) -> Fires:
    """As in a live app, the first silence that is ended ends the turn. Holds for the turns that `endings` covers."""
    count, silences = len(timeline.traces), timeline.silences
    first = first_of_each(silences.turn, np.isfinite(endings.after_ms), count)
    time_ms = pick(silences.start_ms + endings.after_ms, first, np.nan)
    reading = timeline.reading_at(np.arange(count), np.nan_to_num(time_ms).astype(np.int64))
    return _judge(timeline, time_ms, pick(endings.by_detector, first, False), reading, within)


def equal_timer_ms(pause_lengths_ms: np.ndarray, cutoffs: int) -> int:
    """The shortest timer that cuts off no more than that many of these pauses."""
    spared = len(pause_lengths_ms) - cutoffs
    return int(np.partition(pause_lengths_ms, spared - 1)[spared - 1]) if spared else 0


def policy_metrics(silences: Silences, endings: Endings, policy: Policy, chosen: np.ndarray) -> PolicyMetrics:
    """Cut-offs and latency in the `chosen` silences."""
    pauses, ends = chosen & silences.is_pause, chosen & silences.is_end
    is_cut = chosen & ~ends & np.isfinite(endings.after_ms)
    latency, lengths = endings.after_ms[ends], silences.length_ms[pauses]
    turns, cut_turns = (np.count_nonzero(np.bincount(silences.turn[mask])) for mask in (chosen, is_cut))
    cutoffs = int(is_cut[pauses].sum())
    return PolicyMetrics(
        policy,
        turns=int(turns),
        pauses=len(lengths),
        cutoffs=cutoffs,
        cutoff_rate=cutoffs / len(lengths) if len(lengths) else None,
        turn_cutoff_rate=float(cut_turns / turns) if turns else None,
        latency_ms=round(latency.mean()) if len(latency) else None,
        median_latency_ms=round(np.median(latency)) if len(latency) else None,
        p90_latency_ms=round(np.percentile(latency, 90)) if len(latency) else None,
        timeout_share=float(np.mean(~endings.by_detector[ends])) if len(latency) else None,
        timer_at_equal_cutoffs_ms=equal_timer_ms(lengths, cutoffs) if len(lengths) else None,
    )


def candidate_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Halfway between neighbouring scores, so that rounding moves none across, and 1, which never fires."""
    scores = np.sort(probabilities[probabilities >= 0])
    distinct = np.unique(np.append(scores, 0))
    above = np.unique(scores[np.linspace(0, len(scores) - 1, min(len(scores), MOST_THRESHOLDS)).astype(int)])
    if len(distinct) <= MOST_THRESHOLDS:
        above = distinct
    index = np.searchsorted(distinct, above[above > 0])
    return np.append((distinct[index - 1] + distinct[index]) / 2, 1.0)
