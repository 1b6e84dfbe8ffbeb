"""How often a recognizer revises its partials, how soon they reach the final, and the WER of its finals."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from tracekit.text import distance, is_looping, shared_prefix, words
from tracekit.traces import Trace


class Stability(TypedDict):
    """The stability of a recognizer's partials. A figure is None if no turn has what it needs."""

    erasure: float | None  # Words that an update or the final takes back, per word of the finals.
    partial_latency_ms: int | None  # The median time from the end of speech to the first partial that equals the final.
    settled_turns: int  # How many turns that median is taken over.
    looping_partials: int
    final_word_error: float | None  # The WER of the finals against the references.


def ratio(part: float, whole: float) -> float | None:
    """`part / whole`, or None if `whole` is 0."""
    return part / whole if whole else None


def summarize_stability(traces: Iterable[Trace]) -> Stability:
    """Measure the stability of the traces. An update takes back every word after its common prefix with the last."""
    erased = final_words = errors = reference_words = loops = 0
    latencies = []
    for trace in traces:
        final, raw, said, settled_ms, looping = words(trace.final), "", list[str](), None, False
        for partial in trace.partials:
            if partial.text != raw:
                raw, before, said = partial.text, said, words(partial.text)
                erased += len(before) - shared_prefix(before, said)
                looping = is_looping(said)
                if settled_ms is None and final and said == final:
                    settled_ms = partial.time_ms
            loops += looping
        erased += len(said) - shared_prefix(said, final)
        final_words += len(final)
        if settled_ms is not None and trace.speech_end_ms is not None:
            latencies.append(settled_ms - trace.speech_end_ms)
        if reference := words(trace.reference or ""):
            errors, reference_words = errors + distance(final, reference), reference_words + len(reference)
    return {
        "erasure": ratio(erased, final_words),
        "partial_latency_ms": round(np.median(latencies)) if latencies else None,
        "settled_turns": len(latencies),
        "looping_partials": loops,
        "final_word_error": ratio(errors, reference_words),
    }
