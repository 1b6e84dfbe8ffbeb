"""How far a recognizer's partials trail its final transcript."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from tracekit.spoken import Lag, lag, spoken_form
from tracekit.traces import Trace
from tracekit.trust import TrustCounts, count_checks


class LagStatistics(TypedDict):
    """The lag of many turns at one moment, in words."""

    turns: int
    equal_share: float  # The share of turns whose newest partial is at distance 0.
    median: float
    p90: float
    mean_missing: float
    mean_revised: float


class LagByMoment(TypedDict):
    """The lag at two moments of a turn. A value is None if no turn has that moment."""

    speech_end: LagStatistics | None
    last_partial: LagStatistics | None


class LagSummary(TrustCounts):
    """What `replay`, `import` and `show` report about a run's traces."""

    turns: int
    no_speech: int
    empty_finals: int
    partials: int
    cap_hits: int  # Decodes that were stopped by the limit on tokens.
    lag: LagByMoment


def lag_at(trace: Trace, time_ms: float, view: str = "text") -> Lag:
    """The lag of the newest partial at that time. Before any partial the whole final is missing."""
    count = bisect_right(trace.partials, time_ms, key=lambda partial: partial.time_ms)
    newest = trace.partials[count - 1].read(view) if count else ""
    return lag(spoken_form(newest, trace.language), spoken_form(trace.final, trace.language))


def _statistics(lags: Sequence[Lag]) -> LagStatistics | None:
    if not lags:
        return None
    missing, revised = np.array(lags).T
    total = missing + revised
    return LagStatistics(
        turns=len(lags),
        equal_share=float(np.mean(total == 0)),
        median=float(np.median(total)),
        p90=float(np.percentile(total, 90)),
        mean_missing=float(missing.mean()),
        mean_revised=float(revised.mean()),
    )


def summarize_lag(traces: Iterable[Trace], view: str = "text") -> LagSummary:
    """Count the turns, and measure the lag of those that have words and are not set aside, in one of `VIEWS`."""
    counts = Counter[str]()
    at_end, at_last, changed = [], [], []
    for trace in traces:
        counts.update(turns=1, partials=len(trace.partials), cap_hits=trace.cap_hits)
        if trace.blips or trace.set_aside:
            changed.append(trace)
        if trace.set_aside:
            continue
        if trace.is_silent or not spoken_form(trace.final, trace.language):
            counts["no_speech" if trace.is_silent else "empty_finals"] += 1
            continue
        at_last.append(lag_at(trace, float("inf"), view))
        if trace.speech_end_ms is not None:
            at_end.append(lag_at(trace, trace.speech_end_ms, view))
    return LagSummary(
        **count_checks(changed),
        turns=counts["turns"],
        no_speech=counts["no_speech"],
        empty_finals=counts["empty_finals"],
        partials=counts["partials"],
        cap_hits=counts["cap_hits"],
        lag=LagByMoment(speech_end=_statistics(at_end), last_partial=_statistics(at_last)),
    )
