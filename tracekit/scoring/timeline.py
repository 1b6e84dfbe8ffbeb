"""Many turns as flat arrays: their partials, their silences, and a detector's probability over time."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tracekit.defaults import DELAY_MS, LONGEST_PAUSE_MS
from tracekit.policy import next_poll_ms
from tracekit.text import distance, normalize, split_words, words
from tracekit.traces import Span, Trace

FOREVER = 2**31  # Longer than any turn, in milliseconds.
NO_ANSWER = -1.0  # Below every threshold.


def stamp(turn: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
    """One number that sorts by turn and then by time."""
    return turn * (4 * FOREVER) + time_ms


def newest(turns: np.ndarray, times_ms: np.ndarray, turn: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
    """For each (turn, time), the index of that turn's last entry up to then, or -1."""
    index = np.searchsorted(stamp(turns, times_ms), stamp(turn, time_ms), side="right") - 1
    return np.where(pick(turns, index, -1) == turn, index, -1)


def pick(values: np.ndarray, index: np.ndarray, default: float) -> np.ndarray:
    """`values[index]`, where -1 stands for nothing."""
    return np.append(values, default)[index]


def first_of_each(groups: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` groups, the index of its first chosen entry, or -1."""
    first, candidates = np.full(count, -1), np.flatnonzero(chosen)
    found, where = np.unique(groups[candidates], return_index=True)
    first[found] = candidates[where]
    return first


def holds(trace: Trace) -> list[Span]:
    """The silences after which the speaker went on: the gaps, and the last silence of a turn that has no end."""
    if trace.has_end:
        return trace.gaps
    return sorted(Span(span["start_ms"], span["end_ms"]) for span in json.loads(trace.extra["silence_spans"]))


def is_pause(length_ms: np.ndarray) -> np.ndarray:
    return (length_ms >= DELAY_MS) & (length_ms <= LONGEST_PAUSE_MS)


class Track(NamedTuple):
    """A detector's answers, by turn and time. Each holds until the next of its turn."""

    turn: np.ndarray
    time_ms: np.ndarray
    probability: np.ndarray

    def at(self, turn: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
        return pick(self.probability, newest(self.turn, self.time_ms, turn, time_ms), NO_ANSWER)

    def records(self, turns: np.ndarray) -> "Track":
        """The answers of those turns that are higher than all before them: only these can be the first to fire."""
        key = self.turn * len(self.turn) + np.unique(self.probability, return_inverse=True)[1]
        rises = np.diff(np.maximum.accumulate(key), prepend=-1) > 0
        return Track(*(column[rises & turns[self.turn]] for column in self))

    def in_order(self) -> "Track":
        order = np.argsort(stamp(self.turn, self.time_ms), kind="stable")
        return Track(*(column[order] for column in self))


@dataclass(frozen=True, slots=True)
class Silences:
    """Every gap in speech and every end of speech, by turn and time."""

    turn: np.ndarray
    start_ms: np.ndarray
    length_ms: np.ndarray  # FOREVER at the end of speech.

    @property
    def is_end(self) -> np.ndarray:
        return self.length_ms == FOREVER

    @property
    def is_pause(self) -> np.ndarray:
        return is_pause(self.length_ms)

    def where(self, chosen: np.ndarray) -> "Silences":
        return Silences(self.turn[chosen], self.start_ms[chosen], self.length_ms[chosen])


class Timeline:
    """What a live app would have had at each moment. Empty partials are not offered to detectors."""

    def __init__(self, traces: Sequence[Trace], view: str = "text", asr_latency_ms: int = 0, poll_ms: int = 0) -> None:
        self.traces, self.view, self.poll_ms = traces, view, poll_ms
        self.raw: list[str] = []  # A reading is a run of partials with one raw text.
        self.normalized: list[str] = []
        self.has_end = np.array([trace.has_end for trace in traces], bool)
        readings, times, reading_of, silences = [], [], [], []
        for turn, trace in enumerate(traces):
            final, last = words(trace.final), None
            for partial in trace.partials:
                if (raw := partial.read(view)) != last:
                    if not (said := split_words(text := normalize(raw))):
                        continue
                    self.raw.append(last := raw)
                    self.normalized.append(text)
                    readings += [turn, len(said), distance(said, final)]
                times.append(partial.time_ms + asr_latency_ms)
                reading_of.append(len(self.raw) - 1)
            silences += [(turn, hold.start_ms, hold.end_ms - hold.start_ms) for hold in holds(trace)]
            if trace.speech_end_ms is not None and self.has_end[turn]:
                silences.append((turn, trace.speech_end_ms, FOREVER))
        self.reading_turn, self.reading_words, self.reading_distance = np.array(readings, np.int64).reshape(-1, 3).T
        self.reading, self.time_ms = (np.array(reading_of, np.int64), np.array(times, np.int64))  # Of each partial.
        self.turn = self.reading_turn[self.reading]
        self.silences = Silences(*np.array(silences, np.int64).reshape(-1, 3).T)
        self.speech_end_ms = np.where(self.has_end, np.array([t.speech_end_ms for t in traces], float), np.nan)
        self.knows_pauses = np.array([trace.speech is not None for trace in traces], bool)

    def timed_silences(self, turns: np.ndarray) -> Silences:
        """The silences of those of the chosen turns whose pauses are known."""
        return self.silences.where((turns & self.knows_pauses)[self.silences.turn])

    def reading_at(self, turn: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
        return pick(self.reading, newest(self.turn, self.time_ms, turn, time_ms), -1)

    def changes(self, texts: Sequence[object] | None = None) -> np.ndarray:
        """Which partials differ from the one before, as normalised or as the given `texts` of the readings."""
        texts = texts or self.normalized
        differs = np.array([a != b for a, b in zip([None, *texts], texts, strict=False)], bool)
        new_reading = np.diff(self.reading, prepend=-1) != 0
        return (new_reading & differs[self.reading]) | (np.diff(self.turn, prepend=-1) != 0)

    def track(self, probability: np.ndarray, texts: Sequence[object] | None = None) -> Track:
        """From a probability for each partial. On a timer, changed text has no answer until the next call."""
        if not self.poll_ms:
            return Track(self.turn, self.time_ms, probability)
        asked_ms, changed = next_poll_ms(self.time_ms, self.poll_ms), self.changes(texts)
        is_seen = newest(self.turn, self.time_ms, self.turn, asked_ms) == np.arange(len(self.turn))
        unanswered = Track(self.turn[changed], self.time_ms[changed], np.full(changed.sum(), NO_ANSWER))
        answered = Track(self.turn[is_seen], asked_ms[is_seen], probability[is_seen])
        return Track(*map(np.concatenate, zip(unanswered, answered, strict=True))).in_order()
