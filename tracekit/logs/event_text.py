"""Handle events whose text starts again after a final, because the recognizer finalises a turn segment by segment."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.fuzz import ratio

from tracekit.text import join, normalize

SAME_TEXT = 60  # A similarity out of 100. A revision of a text scores above this, and new words score below.
REWRITTEN_WITHIN_MS = 500  # Some services follow a final at once with a formatted one: "twenty five", "25".


class Emission(NamedTuple):
    """A partial or a final from a log of events."""

    time_ms: int
    text: str
    stable_text: str | None
    is_final: bool


def _continues(final: Emission, following: Emission) -> bool:
    if following.is_final and following.time_ms - final.time_ms <= REWRITTEN_WITHIN_MS:
        return True
    closed = normalize(final.text)
    return ratio(closed, normalize(following.text)[: len(closed)]) >= SAME_TEXT


def find_restarts(rows: Sequence[Emission]) -> list[int]:
    """The indices of the finals whose words the next text lacks. `rows` are in order of time."""
    last_final = max(index for index, row in enumerate(rows) if row.is_final)
    with_text = [index for index in range(last_final + 1) if rows[index].text.strip()]
    return [a for a, b in pairwise(with_text) if rows[a].is_final and not _continues(rows[a], rows[b])]


def join_segments(rows: Sequence[Emission], restarts: Sequence[int]) -> list[Emission]:
    """The rows with the text of the closed segments put before their own. `restarts` are from `find_restarts`."""
    joined, closed, closing = [], "", set(restarts)
    for index, row in enumerate(rows):
        text = join(closed, row.text)
        stable_text = text if index in closing else join(closed, row.stable_text or "")
        joined.append(row._replace(text=text, stable_text=stable_text))
        if index in closing:
            closed = text
    return joined
