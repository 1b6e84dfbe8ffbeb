"""How much a recognizer takes back, how soon it settles, and how wrong its finals are."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tracekit.text import distance, is_looping, shared_prefix, words
from tracekit.traces import Trace


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def summarize_stability(traces: Iterable[Trace]) -> dict[str, Any]:
    """Erasure: words taken back beyond the common prefix, over all updates and the final, per word of the finals.

    Partial latency: the time of the first partial that equals the final, minus the end of speech.
    """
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
