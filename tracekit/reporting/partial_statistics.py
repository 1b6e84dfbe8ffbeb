"""The numbers behind the plots of a recognizer and its labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tracekit.labelling.lag import lag_at
from tracekit.labelling.partials import LabelRule, exclusion_reason, label_partials
from tracekit.spoken import spoken_form
from tracekit.text import ends_sentence, words
from tracekit.traces import PHASES, Trace

OFFSETS_MS = (-1500, -1000, -600, -300, 0, 300, 600, 1000)


def turn_ends(traces: Sequence[Trace]) -> tuple[list[tuple[Trace, int]], str]:
    """The turns whose final has words, each with the time to measure lag from, and what that time is called."""
    worded = [trace for trace in traces if spoken_form(trace.final, trace.language)]
    if timed := [(trace, trace.speech_end_ms) for trace in worded if trace.speech_end_ms is not None]:
        return timed, "the end of speech"
    return [(trace, trace.partials[-1].time_ms) for trace in worded if trace.partials], "the last partial"


def lags(ends: Sequence[tuple[Trace, int]], offsets_ms: Sequence[float], view: str) -> np.ndarray:
    """The numbers of missing and of revised words, as an array of shape (turns, offsets, 2)."""
    found = [lag_at(trace, end_ms + offset, view) for trace, end_ms in ends for offset in offsets_ms]
    return np.array(found, np.int64).reshape(len(ends), len(offsets_ms), 2)


def sentence_ends(traces: Sequence[Trace], view: str) -> dict[str, tuple[int, int]]:
    """For each phase of a turn, how many partials end like a sentence, and how many have words at all."""
    ending, total = Counter[str](), Counter[str]()
    for trace in traces:
        for partial in trace.partials:
            if words(raw := partial.read(view)):
                total[when := trace.phase_at(partial.time_ms)] += 1
                ending[when] += ends_sentence(raw)
    return {when: (ending[when], total[when]) for when in PHASES if total[when]}


def positives(traces: Sequence[Trace], rule: LabelRule, withins: Sequence[int]) -> dict[str, np.ndarray]:
    """The dataset's positive rows at each `within`, by when they were emitted.

    A text's distance does not depend on `within`, so one pass at the widest gives them all.
    """
    widest = replace(rule, within=max(withins), rule="distance")
    counts = {when: np.zeros(len(withins), np.int64) for when in ("before", "after", "unknown")}
    tally = Counter(
        ("unknown" if end_ms is None else "before" if row.partial.time_ms < end_ms else "after", row.distance)
        for trace in traces
        if not exclusion_reason(trace, widest)
        for end_ms in [trace.speech_end_ms]
        for row in label_partials(trace, widest)
        if row.label and not row.left_out
    )
    for (when, distance), count in tally.items():
        counts[when] += count * (distance <= np.array(withins))
    return counts
