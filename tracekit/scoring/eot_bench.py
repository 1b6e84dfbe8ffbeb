"""The figures and the predictions file of livekit/eot-bench, by its definitions and on its grid."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tracekit.defaults import TAIL_MS
from tracekit.scoring.steps import Steps
from tracekit.scoring.sweep import Sweep, sweep
from tracekit.scoring.timeline import FOREVER, Silences, Timeline, Track, newest, pick

GRID_MS = 100
THRESHOLDS = np.arange(101) / 100
DELAYS_MS = tuple(range(200, 1001, 100))
TIMEOUTS_MS = tuple(range(1000, 3501, 500))
TIMER_WAITS_MS = tuple(range(0, 5001, 10))


class Spans(NamedTuple):
    turn: np.ndarray
    number: np.ndarray
    start_ms: np.ndarray
    length_ms: np.ndarray
    is_eot: np.ndarray


class Predictions(NamedTuple):
    span: np.ndarray
    silence_ms: np.ndarray
    p_eot: np.ndarray


def _spans(timeline: Timeline, turn: int, last_partial_ms: int) -> Iterator[tuple[int, int, bool]]:
    trace = timeline.traces[turn]
    if given := trace.extra.get("silence_spans"):
        yield from ((s["start_ms"], s["end_ms"] - s["start_ms"], s["label"] == "eot") for s in json.loads(given))
        return
    yield from ((gap.start_ms, gap.end_ms - gap.start_ms, False) for gap in trace.gaps)
    end_ms = trace.speech_end_ms or 0
    # Long enough for the last partial to be asked about; after that nothing changes.
    yield end_ms, -(-max(TAIL_MS, last_partial_ms + timeline.poll_ms - end_ms) // GRID_MS) * GRID_MS, True


def find_spans(timeline: Timeline, turns: np.ndarray) -> Spans:
    """The benchmark's own spans where the corpus was its dataset; otherwise our gaps and ends."""
    chosen = np.flatnonzero(turns & timeline.knows_pauses)
    last = pick(timeline.time_ms, newest(timeline.turn, timeline.time_ms, chosen, np.full(len(chosen), FOREVER)), 0)
    rows = [
        (turn, number, *span)
        for turn, last_ms in zip(chosen.tolist(), last.tolist(), strict=True)
        for number, span in enumerate(_spans(timeline, turn, last_ms))
    ]
    turn, number, start_ms, length_ms, is_eot = np.array(rows, np.int64).reshape(-1, 5).T
    return Spans(turn, number, start_ms, length_ms, is_eot.astype(bool))


def predict(spans: Spans, track: Track) -> Predictions:
    """The probability every 0.1 s of each silence, and at its end."""
    counts = -(-spans.length_ms // GRID_MS) + 1
    span = np.repeat(np.arange(len(counts)), counts)
    silence_ms = np.minimum(
        (np.arange(len(span)) - (np.cumsum(counts) - counts)[span]) * GRID_MS, spans.length_ms[span]
    )
    return Predictions(span, silence_ms, np.maximum(track.at(spans.turn[span], spans.start_ms[span] + silence_ms), 0))


def latched_steps(spans: Spans, predictions: Predictions) -> Steps:
    """In eot-bench a crossing stands even if the score drops again: every step lasts to the end of its span."""
    length_ms = np.where(spans.is_eot, FOREVER, spans.length_ms)
    span, start_ms, p_eot = predictions
    is_news = (np.diff(span, prepend=-1) != 0) | (np.diff(p_eot, prepend=0) > 0)
    kept = is_news & (start_ms < length_ms[span])
    silences = Silences(spans.turn, spans.start_ms, length_ms)
    return Steps(silences, span[kept], start_ms[kept], length_ms[span[kept]], p_eot[kept])


def grid(steps: Steps, is_timer: bool) -> Sweep:
    if is_timer:
        return sweep(steps, THRESHOLDS[-1:], DELAYS_MS[:1], TIMER_WAITS_MS)
    return sweep(steps, THRESHOLDS, DELAYS_MS, TIMEOUTS_MS)


def headlines(policies: Sweep) -> dict[str, float | None] | None:
    """Tuned on the very turns that they report, as the benchmark does. None where no policy qualifies."""
    if not policies.pauses:
        return None
    rate, latency = policies.cutoffs / policies.pauses, policies.latency_ms

    def least(values: np.ndarray) -> float | None:
        return float(values.min()) if len(values) else None

    at_budget = {f"latency_ms_at_{percent}": least(latency[rate <= percent / 100 + 1e-9]) for percent in (5, 10)}
    return {name: value and round(value) for name, value in at_budget.items()} | {
        f"cutoff_rate_at_{limit}": least(rate[latency <= limit + 1e-6]) for limit in (300, 600)
    }


def predictions_table(timeline: Timeline, spans: Spans, predictions: Predictions) -> pa.Table:
    span, turn = predictions.span, spans.turn[predictions.span]
    return pa.table(
        {
            "id": pa.array([trace.id for trace in timeline.traces]).take(turn),
            "language": pa.array([trace.language or "und" for trace in timeline.traces]).take(turn),
            "span_index": spans.number[span],
            "timestamp": (spans.start_ms[span] + predictions.silence_ms) / 1000,
            "silence_dur": predictions.silence_ms / 1000,
            "p_eot": predictions.p_eot,
            "label": pa.array(["hold", "eot"]).take(spans.is_eot[span].astype(np.int8)),
        }
    )
