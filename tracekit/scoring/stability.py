"""How often a recognizer revises its partials, how soon they reach the final, and the WER of its finals."""

from collections.abc import Iterable
from itertools import groupby
from typing import TypedDict

import numpy as np
from rapidfuzz.distance import Prefix

from tracekit.spoken import count_words, distance, spoken_form, word_errors
from tracekit.text import is_looping, shared_prefix, words
from tracekit.traces import Trace

LOOP_CHARS = 600  # A partial loops if the end of its text does. This holds three repeats of a 20-word phrase.


class Stability(TypedDict):
    """The stability of a recognizer's partials. A figure is None if no turn has what it needs."""

    erasure: float | None  # Words that an update or the final takes back, per word of the finals.
    partial_latency_ms: int | None  # The median time from the end of speech to the first partial at distance 0.
    settled_turns: int  # How many turns that median is taken over.
    looping_partials: int
    final_word_error: float | None  # The WER of the finals against the references.


def ratio(part: float, whole: float) -> float | None:
    """`part / whole`, or None if `whole` is 0."""
    return part / whole if whole else None


def _taken_back(before: str, after: str) -> int:
    """How many written words of one text come after its common prefix with the next."""
    start = before.rfind(" ", 0, Prefix.similarity(before, after)) + 1
    erased = words(before[start:])
    return len(erased) - shared_prefix(erased, words(after[start:]))


def _settled_ms(trace: Trace, final: list[str]) -> int | None:
    """When the first partial at distance 0 came."""
    for text, repeats in groupby(trace.partials, lambda partial: partial.text):
        if not distance(spoken_form(text, trace.language), final):
            return next(repeats).time_ms
    return None


def summarize_stability(traces: Iterable[Trace]) -> Stability:
    """Measure the stability of the traces. Erasure counts written words, since it is about what a reader sees."""
    erased = final_words = errors = reference_words = loops = 0
    latencies = []
    for trace in traces:
        raw, looping = "", False
        for partial in trace.partials:
            if partial.text != raw:
                erased += _taken_back(raw, partial.text)
                raw, looping = partial.text, is_looping(words(partial.text[-LOOP_CHARS:]))
            loops += looping
        erased += _taken_back(raw, trace.final)
        final_words += len(words(trace.final))
        final = spoken_form(trace.final, trace.language)
        if final and trace.speech_end_ms is not None and (settled_ms := _settled_ms(trace, final)) is not None:
            latencies.append(settled_ms - trace.speech_end_ms)
        if reference := spoken_form(trace.reference or "", trace.language):
            errors += word_errors(final, reference)
            reference_words += count_words(reference)
    return {
        "erasure": ratio(erased, final_words),
        "partial_latency_ms": round(np.median(latencies)) if latencies else None,
        "settled_turns": len(latencies),
        "looping_partials": loops,
        "final_word_error": ratio(errors, reference_words),
    }
