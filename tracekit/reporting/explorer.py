"""What the turn explorer draws. Every outcome is worked out here, so the page's script only shows them."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from tracekit.policy import next_poll_ms
from tracekit.reporting.last_score import LastScore
from tracekit.reporting.page_policies import PagePolicy
from tracekit.revisions import mark_revised
from tracekit.scoring.fires import OUTCOMES
from tracekit.scoring.results import to_json
from tracekit.scoring.timeline import Track
from tracekit.text import words

MARGIN_MS = 300  # Shown after a turn's last event.
CONTEXT_MESSAGES = 2


def _rounded(probabilities: np.ndarray) -> list[float | None]:
    return [None if value < 0 else float(f"{value:.4g}") for value in probabilities.tolist()]


def _times(values: np.ndarray) -> list[int | None]:
    return [None if value != value else int(value) for value in values.tolist()]


def _track_points(track: Track, turns: int) -> list[list[tuple[int, float | None]]]:
    """For each turn, the times at which the probability changes, and its new values."""
    points: list[list[tuple[int, float | None]]] = [[] for _ in range(turns)]
    changed_turn, changed_ms = track.changes()
    values = _rounded(track.at(changed_turn, changed_ms))
    for turn, time_ms, probability in zip(changed_turn.tolist(), changed_ms.tolist(), values, strict=True):
        points[turn].append((time_ms, probability))
    return points


def turn_records(score: LastScore) -> list[dict[str, Any]]:
    """The JSON for each turn. Its partials come after the recognizer's latency, and repeats are left out."""
    timeline = score.timeline
    turns: list[dict[str, Any]] = []
    for trace in score.traces:
        last_ms = trace.partials[-1].time_ms + score.settings["asr_latency_ms"] if trace.partials else 0
        turns.append(
            {
                **{name: getattr(trace, name) for name in ("id", "speaker", "language", "final", "reference")},
                "context": trace.context[-CONTEXT_MESSAGES:],
                "speech": trace.speech,
                "pauses": trace.pauses,
                "speech_end_ms": trace.speech_end_ms,
                "length_ms": max(last_ms, trace.speech_end_ms or 0) + MARGIN_MS,
                "partials": [],
            }
        )

    finals = [words(trace.final) for trace in score.traces]
    shown_ms = timeline.reading_ms
    answers = _rounded(score.tracks["ungated"].at(timeline.reading_turn, next_poll_ms(shown_ms, timeline.poll_ms)))
    columns = timeline.reading_turn.tolist(), shown_ms.tolist(), timeline.raw, answers
    for turn, time_ms, raw, probability in zip(*columns, strict=True):
        turns[turn]["partials"].append(
            (time_ms, probability, mark_revised(raw, finals[turn], score.traces[turn].language))
        )

    gated, ungated = (_track_points(score.tracks[mode], len(turns)) for mode in ("gated", "ungated"))
    for record, gated_points, ungated_points in zip(turns, gated, ungated, strict=True):
        record["track"] = gated_points
        if ungated_points != gated_points:
            record["ungated_track"] = ungated_points
    return turns


def _policy_record(shown: PagePolicy) -> dict[str, Any]:
    fires = shown.outcomes.fires
    return {
        "mode": shown.mode,
        "threshold": shown.threshold_line,
        "counts": to_json(shown.outcomes.counts),
        "order": shown.worst_first(),
        "outcome": fires.outcome.tolist(),
        "time_ms": _times(fires.time_ms),
        "latency_ms": _times(fires.latency_ms),
    }


def page_data(turns: list[dict[str, Any]], policies: Sequence[PagePolicy]) -> dict[str, Any]:
    """The JSON that the page's script reads."""
    records = list(map(_policy_record, policies))
    return {"outcomes": OUTCOMES, "margin_ms": MARGIN_MS, "policies": records, "turns": turns}


def listening_order(policies: Sequence[PagePolicy], opening: int, most: int) -> list[int]:
    """The turns in the order in which they get a recording, of which there are at most `most`.

    Half go to the worst turns of the policy that the page opens with, and the rest to the worst of every policy.
    """
    orders = [shown.worst_first() for shown in policies]
    wanted = chain(orders[opening][: (most + 1) // 2], chain.from_iterable(zip_longest(*orders)))
    return [turn for turn in dict.fromkeys(wanted) if turn is not None]
