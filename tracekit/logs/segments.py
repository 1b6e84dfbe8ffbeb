"""Group a stream's updates into segments, and rebuild the partials that an app would have shown from them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import regex

from tracekit.corpus.turn_taking import Stretch
from tracekit.defaults import MAX_TEXT_CHARS, MAX_TURN_MS
from tracekit.errors import TracekitError
from tracekit.logs.messages import Received, Stream
from tracekit.logs.vendors.update import Update
from tracekit.tables import Row
from tracekit.text import join, words
from tracekit.traces import Partial

RESTART_MS = 2000  # A segment may overlap the one before it, but cannot start this long before it.
STRAY_WORDS = 2  # Up to this many words without a final are noise at hang-up. More mean an unfinished turn.
_CLOSING_MARKS = regex.compile(r"[\p{Terminal_Punctuation}\s]*")


@dataclass(slots=True)
class Segment:
    """A part of the stream that the service transcribes as a unit. Later updates without words also belong to it."""

    last: Update
    start_ms: int
    end_ms: int
    is_placed: bool  # True if the start and end are times in the audio, and False if they are arrival times.
    updates: list[Received]

    @property
    def stretch(self) -> Stretch:
        return Stretch(self.start_ms, self.end_ms, self.last.text, self.last.speaker)


def _segment(before_words: list[Received], updates: list[Received]) -> Segment:
    """Build a segment from its updates.

    Without word times, it starts with the speech or when its first word arrives, and ends when its last word does.
    """
    worded = [(item, count) for item in updates if (count := len(words(item.update.text)))]
    first, newest = updates[0], worded[-1][0].update
    complete = next(item for item, count in worded if count >= worded[-1][1])
    speech_ms = next((item.time_ms for item in reversed(before_words) if item.update.starts_speech), None)
    start_ms = next(ms for ms in (newest.start_ms, speech_ms, first.update.heard_ms, first.time_ms) if ms is not None)
    end_ms = next(ms for ms in (newest.end_ms, complete.update.heard_ms, complete.time_ms) if ms is not None)
    is_placed = newest.start_ms is not None or newest.heard_ms is not None
    return Segment(updates[-1].update, start_ms, max(start_ms, end_ms), is_placed, updates)


def find_segments(path: Path, stream: Stream, channel: int) -> list[Segment]:
    """One channel's segments, in the order in which they began."""
    grouped: dict[Hashable, list[Received]] = {}
    restart_error = "the stream starts again here. Give each session a file of its own."
    for item in stream.updates:
        update = item.update
        if update.channel == channel and not update.by_agent:
            earlier = grouped.setdefault(update.segment, [])
            if earlier and earlier[-1].update.is_final and not update.is_final:
                if update.shown:
                    raise Row(path, item.line, {}).error(restart_error)
            elif not (update.starts_speech and earlier and earlier[-1].update.text):  # It would erase that text.
                earlier.append(item)
    segments: list[Segment] = []
    for updates in grouped.values():
        first_word = next((index for index, item in enumerate(updates) if words(item.update.text)), len(updates))
        if segments:  # Updates without words, such as a lone full stop, belong to the segment before.
            segments[-1].updates += updates[:first_word]
        if first_word == len(updates):
            continue
        segment = _segment(updates[:first_word], updates[first_word:])
        if segments and segment.is_placed and segment.start_ms < segments[-1].start_ms - RESTART_MS:
            raise Row(path, updates[0].line, {}).error(restart_error)
        segment.start_ms = max(segment.start_ms, segments[-1].start_ms if segments else 0)
        segments.append(segment)
    return segments


def _append(text: str, more: str) -> str:
    """Append a segment's text, which may begin with the punctuation that closes the segment before it."""
    marks = _CLOSING_MARKS.match(more)[0]
    if more[len(marks) :][:1].isdigit() and not marks.endswith(" "):  # As in ".5".
        return join(text, more)
    return join(text + marks.strip() if text else "", more[len(marks) :])


def has_final(segments: Sequence[Segment]) -> bool:
    """Whether the service closed a turn's segments, apart from a stray word or two."""
    open_words = sum(len(words(segment.last.text)) for segment in segments if not segment.last.is_final)
    return open_words <= STRAY_WORDS and any(segment.last.is_final for segment in segments)


def build_partials(segments: Sequence[Segment], start_ms: int) -> tuple[tuple[Partial, ...], str]:
    """One turn's partials, with times counted from `start_ms`, and the text of its closed segments.

    A message is a partial if it has words or changes the text. This never depends on later messages, because
    keeping a kind of message at pauses and dropping it at ends would tell a detector which is which.
    """
    if segments[-1].end_ms - start_ms > MAX_TURN_MS:
        raise TracekitError(f"a turn is longer than {MAX_TURN_MS // 60_000} minutes. Lower --split-at-ms.")
    newest: dict[Hashable, Update] = {}
    partials: dict[int, Partial] = {}  # By line, as a message that updates several segments is one partial.
    closed, on_screen = "", ("", "")
    for _, line, time_ms, update in sorted(item for segment in segments for item in segment.updates):
        while len(newest) > 1 and update.segment not in newest and next(iter(newest.values())).is_final:
            closed = _append(closed, newest.pop(next(iter(newest))).text)  # Join a closed segment only once.
        newest[update.segment] = update
        text, stable, all_final = closed, closed, True
        for part in newest.values():
            text = _append(text, part.text)
            if all_final:
                stable, all_final = (_append(stable, part.text if part.is_final else part.stable_text), part.is_final)
        if len(text) > MAX_TEXT_CHARS:
            raise TracekitError(f"a turn has over {MAX_TEXT_CHARS:,} characters. Lower --split-at-ms.")
        if update.shown and ((text, stable) != on_screen or words(update.text)):
            partials[line], on_screen = Partial(max(0, time_ms - start_ms), text, stable), (text, stable)
    final = reduce(_append, (part.text for part in newest.values() if part.is_final or not words(part.text)), closed)
    return tuple(partials.values()), final
