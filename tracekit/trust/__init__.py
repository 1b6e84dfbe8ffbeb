"""Check each turn's speech spans against its words: repair what is plain, and set aside what cannot be trusted.

The result depends on the one turn alone, and is never stored. `Run.traces` applies it, so every step sees the same.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypedDict

from tracekit.traces import Trace
from tracekit.trust.blips import without_blips
from tracekit.trust.reasons import REASONS, reason_to_set_aside
from tracekit.trust.spoken_text import SpokenText
from tracekit.util.wording import counted

# Stored beside labels and scores. Raise it with any change to these checks.
CHECKS_VERSION = 1

__all__ = ["CHECKS_VERSION", "REASONS", "TrustCounts", "checked", "count_checks", "describe_checks"]


class TrustCounts(TypedDict):
    """What the checks did to a run's turns."""

    set_aside: dict[str, int]  # The number of turns for each of `REASONS` that occurs.
    repaired: int  # Turns that are still used, and from whose speech a blip was removed.


def checked(trace: Trace) -> Trace:
    """The trace with its blips moved from `speech` to `blips`, and with any reason to set it aside in `set_aside`."""
    if trace.is_silent:
        return trace
    transcript = SpokenText(trace)
    trace = without_blips(trace, transcript)
    reason = None if trace.is_silent else reason_to_set_aside(trace, transcript)
    return replace(trace, set_aside=reason) if reason else trace


def count_checks(traces: Iterable[Trace]) -> TrustCounts:
    """Count what `checked` did to these traces."""
    reasons, repaired = Counter[str | None](), 0
    for trace in traces:
        reasons[trace.set_aside] += 1
        repaired += bool(trace.blips) and trace.is_usable
    return TrustCounts(set_aside={name: reasons[name] for name in REASONS if reasons[name]}, repaired=repaired)


def describe_checks(counts: Mapping[str, Any]) -> list[str]:
    """Sentences for the user about a summary that has the keys of `TrustCounts`. There may be none."""
    sentences = []
    if total := sum(counts["set_aside"].values()):
        reasons = ", ".join(f"{count:,} where {REASONS[name]}" for name, count in counts["set_aside"].items())
        sentences.append(f"Set aside: {counted(total, 'turn')} that cannot be trusted ({reasons}).")
    if counts["repaired"]:
        repaired = counted(counts["repaired"], "turn")
        sentences.append(f"Repaired: {repaired} in which a blip without a word passed for speech.")
    if sentences:
        sentences.append("`tracekit show` lists them, and --keep-untrusted takes every turn as it was recorded.")
    return sentences
