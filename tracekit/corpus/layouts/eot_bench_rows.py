"""What a row of eot-bench's dataset adds to a turn: its silences, in seconds, and its timed words."""

import json
from dataclasses import replace
from functools import reduce

from tracekit.corpus.turn import Turn
from tracekit.tables import Row
from tracekit.text import join
from tracekit.traces import Span


def with_silences(turn: Turn, row: Row) -> Turn:
    """The turn with speech spans between the row's silences, so that its gaps are the benchmark's holds.

    The audio stops with the last silence. Where that is a hold, the turn's trace has `has_end` False.
    """
    given, words = row.values["silence_spans"] or [], row.values.get("words") or []
    try:
        silences = [
            {
                "start_ms": round(span["start"] * 1000),
                "end_ms": round(span["end"] * 1000),
                "label": span.get("label") or ("eot" if number == len(given) else "hold"),
            }
            for number, span in enumerate(given, 1)
        ]
        word_starts = [round(word["start"] * 1000) for word in words]
        said = reduce(join, (word["word"] for word in words), "").strip()
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError):
        raise row.error("silence_spans must be a list of {start, end}, and words of {word, start}.") from None
    ordered = sorted(silences, key=lambda silence: silence["start_ms"])
    labels = [silence["label"] for silence in ordered]
    if not labels or labels[-1] not in ("hold", "eot") or any(label != "hold" for label in labels[:-1]):
        return replace(turn, problem="its silence_spans must be holds, of which the last may be an eot.")
    edges = [silence[edge] for silence in ordered for edge in ("start_ms", "end_ms")]
    if edges != sorted(edges) or edges[0] < 0:
        return replace(turn, problem="its silence_spans overlap or run backwards.")
    edges.insert(0, max(0, min(edges[0], *word_starts)) if word_starts else 0)
    return replace(
        turn,
        audio=turn.audio._replace(end_ms=edges[-1]),
        speech=tuple(map(Span, edges[::2], edges[1::2])),
        reference=turn.reference or said or None,
        extra=turn.extra | {"silence_spans": json.dumps(silences)},
        is_one_turn=True,
    )
