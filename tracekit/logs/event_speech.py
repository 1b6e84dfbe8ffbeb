"""The speech spans of a turn of events, from its `speech` lists or its `speaking` flags."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from tracekit.defaults import MAX_TURN_MS
from tracekit.logs.event_text import Emission
from tracekit.traces import Span


def merge_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The spans in order, with those that touch or overlap made one and the empty ones left out."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start_ms <= merged[-1].end_ms:
            merged[-1] = Span(merged[-1].start_ms, max(merged[-1].end_ms, span.end_ms))
        elif span.end_ms > span.start_ms:
            merged.append(span)
    return tuple(merged)


def spans_from_flags(
    flags: Sequence[tuple[int, bool]], rows: Sequence[Emission], speech_end_ms: int | None
) -> tuple[Span, ...]:
    """The stretches during which `speaking` is true.

    Args:
        flags: Each time with the value that `speaking` has from then on, in any order.
        rows: The turn's emissions, in order of time.
        speech_end_ms: Where speech ends if `speaking` is still true at the end. Default: the turn's last time.
    """
    if not any(speaking for _, speaking in flags):
        return ()
    changes = sorted(flags, key=lambda flag: flag[0])
    if not changes[0][1] and any(row.text.strip() for row in rows if row.time_ms < changes[0][0]):
        changes.insert(0, (0, True))  # Words came before the first flag, so the log began during speech.
    # A final without a time is placed at MAX_TURN_MS.
    last_ms = max([changes[-1][0], *(row.time_ms for row in rows if row.time_ms < MAX_TURN_MS)])
    changes.append((last_ms if speech_end_ms is None else speech_end_ms, False))
    return merge_spans(Span(start, end) for (start, speaking), (end, _) in pairwise(changes) if speaking)
