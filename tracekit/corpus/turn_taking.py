"""Group the stretches of speech in a conversation into turns, and give each turn its context."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from tracekit.traces import Message

SHORTEST_REPLY_MS = 250  # Anything shorter from the other side is a click or a breath.
CONTEXT_MESSAGES = 6


class Stretch(NamedTuple):
    """A span of speech, with its text and speaker if they are known."""

    start_ms: int
    end_ms: int
    text: str = ""
    speaker: str | None = None


class Exchange(NamedTuple):
    """One turn of the user's, and what the other side began to say since the turn before."""

    prompt: list[Stretch]
    turn: list[Stretch]


def turn_starts(user: Sequence[Stretch], other: Sequence[Stretch], split_at_ms: int) -> Iterator[int]:
    """The indices in `user` at which a turn starts: after a long silence, or one in which the other side spoke.

    A "mm-hm" from the other side while the user keeps talking does not end a turn.

    Args:
        user: The user's speech, sorted by start.
        other: The other side's speech, sorted by start.
        split_at_ms: The shortest silence that ends a turn.
    """
    first_other = 0
    ends = list(accumulate((stretch.end_ms for stretch in user), max))
    for index, stretch in enumerate(user):
        quiet_from, filled_ms = ends[index - 1] if index else 0, 0
        while first_other < len(other) and other[first_other].end_ms <= quiet_from:
            first_other += 1
        for position in range(first_other, len(other)):
            if other[position].start_ms >= stretch.start_ms:
                break
            start, end = (max(quiet_from, other[position].start_ms), min(stretch.start_ms, other[position].end_ms))
            filled_ms += max(0, end - start)
        long_silence = stretch.start_ms - quiet_from >= split_at_ms
        if not index or long_silence or filled_ms >= SHORTEST_REPLY_MS or stretch.speaker != user[index - 1].speaker:
            yield index


def exchanges(user: Sequence[Stretch], other: Sequence[Stretch], starts: Iterable[int]) -> list[Exchange]:
    """Divide `user` into turns at the indices `starts`, and pair each with the other side's speech before it."""
    bounds, found, heard = [*starts, len(user)], [], 0
    for first, last in pairwise(bounds):
        since = heard
        while heard < len(other) and other[heard].start_ms < user[first].start_ms:
            heard += 1
        found.append(Exchange(list(other[since:heard]), list(user[first:last])))
    return found


def said(stretches: Iterable[Stretch]) -> str:
    """The text of the stretches, joined by spaces."""
    return " ".join(stretch.text for stretch in stretches if stretch.text)


def contexts(found: Sequence[Exchange]) -> Iterator[tuple[Message, ...]]:
    """For each turn, the last messages before it. There are none until the other side has said something."""
    messages: list[Message] = []
    for prompt, turn in found:
        if said(prompt):
            messages.append(Message("assistant", said(prompt)))
        yield tuple(messages[-CONTEXT_MESSAGES:])
        if messages and said(turn):
            messages.append(Message("user", said(turn)))
