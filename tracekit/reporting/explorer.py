"""What the turn explorer draws. Every outcome and wait is worked out here, so the page's script only shows them."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from tracekit.reporting.last_score import LastScore, ScoredDetector
from tracekit.reporting.page_policies import PageDetector, PagePolicy
from tracekit.revisions import mark_revised
from tracekit.scoring.fires import OUTCOMES
from tracekit.scoring.timeline import Track
from tracekit.text import words

MARGIN_MS = 300  # Shown after a turn's last event.
CONTEXT_MESSAGES = 2


def _rounded(probabilities: np.ndarray, form: str = ".4g") -> list[float | None]:
    return [None if value < 0 else float(format(value, form)) for value in probabilities.tolist()]


def _times(values: np.ndarray) -> list[int | None]:
    return [None if value != value else int(value) for value in values.tolist()]


def _by_turn(turns: int, turn: np.ndarray, *columns: Sequence[Any]) -> list[list[tuple[Any, ...]]]:
    """The rows of the columns, in a list for each turn."""
    grouped: list[list[tuple[Any, ...]]] = [[] for _ in range(turns)]
    for index, row in zip(turn.tolist(), zip(*columns, strict=True), strict=True):
        grouped[index].append(row)
    return grouped


def _changes(track: Track, turns: int) -> list[list[tuple[Any, ...]]]:
    """For each turn, the times at which the probability changes, and its new values."""
    turn, time_ms = track.changes()
    return _by_turn(turns, turn, time_ms.tolist(), _rounded(track.at(turn, time_ms)))


def turn_lengths_ms(score: LastScore) -> list[int]:
    """How much of each turn the page shows, unless the turn is ended later than that."""
    late_ms = max(detector.settings["asr_latency_ms"] for detector in score.detectors)
    return [
        max(trace.partials[-1].time_ms + late_ms if trace.partials else 0, trace.speech_end_ms or 0) + MARGIN_MS
        for trace in score.traces
    ]


def _turn_records(score: LastScore) -> list[dict[str, Any]]:
    return [
        {
            **{name: getattr(trace, name) for name in ("id", "speaker", "language", "final", "reference")},
            **{name: getattr(trace, name) for name in ("speech", "pauses", "speech_end_ms")},
            "context": trace.context[-CONTEXT_MESSAGES:],
            "length_ms": length_ms,
        }
        for trace, length_ms in zip(score.traces, turn_lengths_ms(score), strict=True)
    ]


def _partials(detector: ScoredDetector) -> list[list[tuple[Any, ...]]]:
    """For each turn, its partials in that detector's view, at the times when they were emitted and without repeats."""
    timeline = detector.timeline
    finals = [words(trace.final) for trace in timeline.traces]
    readings = zip(timeline.reading_turn.tolist(), timeline.raw, strict=True)
    marked = [mark_revised(raw, finals[turn], timeline.traces[turn].language) for turn, raw in readings]
    emitted_ms = timeline.reading_ms - detector.settings["asr_latency_ms"]
    return _by_turn(len(finals), timeline.reading_turn, emitted_ms.tolist(), marked)


def _policy_record(shown: PagePolicy, at_pause_ends: np.ndarray, has_probabilities: bool) -> dict[str, Any]:
    """Its lists follow `order`. Their times count from the end of speech, as sorted values compress well."""
    outcomes, fires, policy = shown.outcomes, shown.outcomes.fires, shown.policy
    order, lost_ms = outcomes.worst_first, outcomes.lost_ms[outcomes.worst_first]
    record = {
        "title": shown.title,
        "mode": shown.mode,
        "threshold": shown.threshold_line if has_probabilities else None,
        "is_lower_bound": outcomes.counts.interrupted_at_least is not None,
        "order": order.tolist(),
        "outcome": fires.outcome[order].tolist(),
        "ended_ms": _times((fires.time_ms - np.nan_to_num(fires.timeline.speech_end_ms))[order]),
        "lost_ms": _times(lost_ms[lost_ms > 0]),
    }
    if shown.mode == "gated" and shown.is_alone and (has_probabilities or policy.is_timer):
        record["pause_waits_ms"] = _times(np.minimum(policy.detector_wait_ms(at_pause_ends), policy.timeout_ms))
    return record


def _detector_record(shown: PageDetector, pause_ends: np.ndarray) -> dict[str, Any]:
    scored, turns = shown.scored, len(shown.scored.counted)
    at_pause_ends = scored.tracks["gated"].at(*pause_ends.T)
    record = {
        "name": shown.label,
        **{name: scored.settings[name] for name in ("view", "asr_latency_ms", "poll_ms")},
        "opening": shown.opening.title,
        "policies": [_policy_record(each, at_pause_ends, shown.has_probabilities) for each in shown.policies],
        "members": [],
    }
    if shown.has_probabilities:
        gated, ungated = (_changes(scored.tracks[mode], turns) for mode in ("gated", "ungated"))
        record |= {"track": gated} | ({} if ungated == gated else {"ungated_track": ungated})
        if members := scored.member_tracks():
            turn, time_ms, _ = next(iter(members.values()))
            answers = (_rounded(track.probability, ".3f") for track in members.values())
            record |= {"members": list(members), "answers": _by_turn(turns, turn, time_ms.tolist(), *answers)}
    return record


def page_data(score: LastScore, detectors: Sequence[PageDetector], opening: PageDetector) -> dict[str, Any]:
    """The JSON that the page's script reads. What all detectors share is in it only once."""
    last_moments = [(turn, pause.end_ms - 1) for turn, trace in enumerate(score.traces) for pause in trace.pauses]
    pause_ends = np.array(last_moments, np.int64).reshape(-1, 2)
    views = {detector.settings["view"]: detector for detector in reversed(score.detectors)}
    return {
        "outcomes": OUTCOMES,
        "margin_ms": MARGIN_MS,
        "opening": opening.label,
        "detectors": [_detector_record(each, pause_ends) for each in detectors],
        "turns": _turn_records(score),
        "partials": {view: _partials(detector) for view, detector in views.items()},
    }


def listening_order(detectors: Sequence[PageDetector], opening: PageDetector, most: int) -> list[int]:
    """The turns in the order in which they get a recording, of which there are at most `most`.

    Half go to the worst turns of the policy that the page opens with. The rest go to the worst of every other
    policy, of which a baseline has only the one that it opens with.
    """
    policies = (
        policy for each in detectors for policy in (each.policies if each.has_probabilities else [each.opening])
    )
    orders = [policy.outcomes.worst_first.tolist() for policy in policies]
    first = opening.opening.outcomes.worst_first[: (most + 1) // 2].tolist()
    return [turn for turn in dict.fromkeys(chain(first, *zip_longest(*orders))) if turn is not None]
