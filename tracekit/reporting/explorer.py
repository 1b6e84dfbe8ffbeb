"""What the turn explorer draws. Every outcome is worked out here, so the page's script only shows them."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from tracekit.policy import next_poll_ms
from tracekit.reporting.choices import Choice
from tracekit.reporting.results import Results
from tracekit.revisions import mark_revised
from tracekit.scoring.fires import OUTCOMES
from tracekit.text import words

MARGIN_MS = 300  # Shown after a turn's last event.
CONTEXT_MESSAGES = 2


def _rounded(probabilities: np.ndarray) -> list[float | None]:
    return [None if value < 0 else float(f"{value:.4g}") for value in probabilities.tolist()]


def _times(values: np.ndarray) -> list[int | None]:
    return [None if value != value else int(value) for value in values.tolist()]


def turn_records(results: Results) -> list[dict[str, Any]]:
    """Each turn with its partials as the detector got them: late by the recognizer's latency, no repeats."""
    timeline, track = results.timeline, results.track
    turns: list[dict[str, Any]] = []
    for trace in results.traces:
        last_ms = trace.partials[-1].time_ms + results.settings["asr_latency_ms"] if trace.partials else 0
        turns.append(
            {
                **{name: getattr(trace, name) for name in ("id", "speaker", "language", "final", "reference")},
                "context": trace.context[-CONTEXT_MESSAGES:],
                "speech": trace.speech,
                "pauses": trace.pauses,
                "speech_end_ms": trace.speech_end_ms,
                "length_ms": max(last_ms, trace.speech_end_ms or 0) + MARGIN_MS,
                "partials": [],
                "track": [],
            }
        )

    finals = [words(trace.final) for trace in results.traces]
    shown_ms = timeline.time_ms[np.diff(timeline.reading, prepend=-1) != 0]
    answers = _rounded(track.at(timeline.reading_turn, next_poll_ms(shown_ms, timeline.poll_ms)))
    columns = timeline.reading_turn.tolist(), shown_ms.tolist(), timeline.raw, answers
    for turn, time_ms, raw, probability in zip(*columns, strict=True):
        turns[turn]["partials"].append((time_ms, probability, mark_revised(raw, finals[turn])))

    changes = (np.diff(track.turn, prepend=-1) != 0) | (np.diff(track.probability, prepend=-2) != 0)
    steps = (track.turn[changes].tolist(), track.time_ms[changes].tolist(), _rounded(track.probability[changes]))
    for turn, time_ms, probability in zip(*steps, strict=True):
        turns[turn]["track"].append((time_ms, probability))
    return turns


def policy_record(choice: Choice) -> dict[str, Any]:
    return {
        "threshold": choice.policy.threshold,
        "counts": choice.counts,
        "order": choice.order.tolist(),
        "outcome": choice.fires.outcome.tolist(),
        "time_ms": _times(choice.fires.time_ms),
        "latency_ms": _times(choice.fires.latency_ms),
    }


def page_data(turns: list[dict[str, Any]], choices: Sequence[Choice]) -> dict[str, Any]:
    return {"outcomes": OUTCOMES, "margin_ms": MARGIN_MS, "policies": list(map(policy_record, choices)), "turns": turns}


def listening_order(choices: Sequence[Choice], opening: int, most: int) -> list[int]:
    """Half of the recordings go to the top of the list that the page opens with, the rest to every list's."""
    ranks = chain.from_iterable(zip_longest(*(choice.order.tolist() for choice in choices)))
    wanted = chain(choices[opening].order[: (most + 1) // 2].tolist(), ranks)
    return [turn for turn in dict.fromkeys(wanted) if turn is not None]
