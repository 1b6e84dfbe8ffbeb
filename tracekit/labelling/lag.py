"""How far a recognizer's partials trail its final transcript."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from tracekit.text import words
from tracekit.traces import Trace


class Lag(NamedTuple):
    """The word edit distance to the final, in two parts that add up."""

    missing: int  # Words of the final that are not there yet.
    revised: int  # Words that the final changes or takes back.

    @property
    def words(self) -> int:
        return self.missing + self.revised


def lag_at(trace: Trace, time_ms: float, view: str = "text") -> Lag:
    """The lag of the newest partial at that time. Before any partial the whole final is missing."""
    count = bisect_right(trace.partials, time_ms, key=lambda partial: partial.time_ms)
    edits = Levenshtein.editops(words(trace.partials[count - 1].read(view)) if count else [], words(trace.final))
    missing = sum(edit.tag == "insert" for edit in edits)
    return Lag(missing, len(edits) - missing)


def _describe(lags: Sequence[Lag]) -> dict[str, Any] | None:
    if not lags:
        return None
    missing, revised = np.array(lags).T
    total = missing + revised
    return {
        "turns": len(lags),
        "equal_share": float(np.mean(total == 0)),
        "median": float(np.median(total)),
        "p90": float(np.percentile(total, 90)),
        "mean_missing": float(missing.mean()),
        "mean_revised": float(revised.mean()),
    }


def summarize_lag(traces: Iterable[Trace], view: str = "text") -> dict[str, Any]:
    """Counts, and the lag at the end of speech and at the last partial, over turns whose final has words."""
    counts = dict.fromkeys(("turns", "no_speech", "empty_finals", "partials", "cap_hits"), 0)
    at_end, at_last = [], []
    for trace in traces:
        counts["turns"] += 1
        counts["partials"] += len(trace.partials)
        counts["cap_hits"] += trace.cap_hits
        if trace.is_silent or not words(trace.final):
            counts["no_speech" if trace.is_silent else "empty_finals"] += 1
            continue
        at_last.append(lag_at(trace, float("inf"), view))
        if trace.speech_end_ms is not None:
            at_end.append(lag_at(trace, trace.speech_end_ms, view))
    return counts | {"lag": {"speech_end": _describe(at_end), "last_partial": _describe(at_last)}}
