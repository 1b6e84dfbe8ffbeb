"""Many turns as flat arrays: their partials, their silences, and a detector's probability over time."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from tracekit.defaults import DELAY_MS, LONGEST_PAUSE_MS
from tracekit.policy import NO_ANSWER, next_poll_ms
from tracekit.spoken import count_words, distance, spoken_form
from tracekit.text import normalize
from tracekit.traces import Span, Trace

FOREVER = 2**31  # Longer than any turn, in milliseconds.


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
    """For each of `count` groups, the index of its first chosen entry, or -1. `groups` must be sorted."""
    first, candidates = np.full(count, -1), np.flatnonzero(chosen)
    candidates = candidates[np.diff(groups[candidates], prepend=-1) != 0]
    first[groups[candidates]] = candidates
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

    def changes(self) -> tuple[np.ndarray, np.ndarray]:
        """The turn and time of each answer that differs from the one before it."""
        differs = (np.diff(self.turn, prepend=-1) != 0) | (np.diff(self.probability, prepend=np.inf) != 0)
        return self.turn[differs], self.time_ms[differs]

    def new_highs(self, turns: np.ndarray) -> "Track":
        """The answers of those turns that are higher than all before them: only these can be the first to fire."""
        key = self.turn * len(self.turn) + np.unique(self.probability, return_inverse=True)[1]
        rises = np.diff(np.maximum.accumulate(key), prepend=-1) > 0
        return Track(*(column[rises & turns[self.turn]] for column in self))

    @staticmethod
    def joined(*tracks: "Track") -> "Track":
        """The answers of all the tracks, in order. Of two at the same time, the later track's holds."""
        turn, time_ms, probability = map(np.concatenate, zip(*tracks, strict=True))
        order = np.argsort(stamp(turn, time_ms), kind="stable")
        return Track(turn[order], time_ms[order], probability[order])


EMPTY_TRACK = Track(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True)
class Silences:
    """Every gap in speech and every end of speech, by turn and time."""

    turn: np.ndarray
    start_ms: np.ndarray
    length_ms: np.ndarray  # FOREVER at the end of speech.

    @cached_property
    def is_end(self) -> np.ndarray:
        return self.length_ms == FOREVER

    @cached_property
    def is_pause(self) -> np.ndarray:
        return is_pause(self.length_ms)

    def where(self, chosen: np.ndarray) -> "Silences":
        return Silences(self.turn[chosen], self.start_ms[chosen], self.length_ms[chosen])


class Timeline:
    """What a live app would have had at each moment. Empty partials are not offered to detectors."""

    def __init__(self, traces: Sequence[Trace], view: str = "text", asr_latency_ms: int = 0, poll_ms: int = 0) -> None:
        self.traces, self.view, self.poll_ms = traces, view, poll_ms
        self.raw: list[str] = []  # For each reading, which is a run of partials that have the same raw text.
        self.normalized: list[str] = []
        self.has_end = np.array([trace.has_end for trace in traces], bool)
        readings, times, reading_of, silences = [], [], [], []
        for turn, trace in enumerate(traces):
            final, last = spoken_form(trace.final, trace.language), None
            for partial in trace.partials:
                if (raw := partial.read(view)) != last:
                    if not (text := normalize(raw)):
                        continue
                    self.raw.append(last := raw)
                    self.normalized.append(text)
                    said = spoken_form(raw, trace.language)
                    readings += [turn, count_words(said), distance(said, final)]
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

    def silences_of(self, turns: np.ndarray) -> np.ndarray:
        """A mask of the silences of those of the chosen turns whose pauses are known."""
        return (turns & self.knows_pauses)[self.silences.turn]

    def traces_of(self, turns: np.ndarray) -> list[Trace]:
        return list(compress(self.traces, turns))

    def count_pauses(self, turns: np.ndarray) -> int:
        return int((self.silences_of(turns) & self.silences.is_pause).sum())

    def count_ends(self, turns: np.ndarray) -> int:
        return int((self.silences_of(turns) & self.silences.is_end).sum())

    def reading_at(self, turn: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
        return pick(self.reading, newest(self.turn, self.time_ms, turn, time_ms), -1)

    @cached_property
    def reading_ms(self) -> np.ndarray:
        """When each reading first arrives."""
        return self.time_ms[np.diff(self.reading, prepend=-1) != 0]

    @cached_property
    def language(self) -> np.ndarray:
        return np.array([trace.language or "" for trace in self.traces], str)

    def _changes(self, texts: Sequence[object]) -> np.ndarray:
        """Which partials differ from the one before, going by the given text for each reading."""
        differs = np.array([a != b for a, b in zip([None, *texts], texts, strict=False)], bool)
        new_reading = np.diff(self.reading, prepend=-1) != 0
        return (new_reading & differs[self.reading]) | (np.diff(self.turn, prepend=-1) != 0)

    def track(self, probability: np.ndarray, texts: Sequence[object] | None = None, model_ms: int = 0) -> Track:
        """From a probability for each partial. Changed text has no answer until the next poll, plus `model_ms`.

        `texts` has what the model reads of each reading. The default is the normalised text.
        """
        if not self.poll_ms and not model_ms:
            return Track(self.turn, self.time_ms, probability)
        asked_ms, changed = next_poll_ms(self.time_ms, self.poll_ms), self._changes(texts or self.normalized)
        is_asked = newest(self.turn, self.time_ms, self.turn, asked_ms) == np.arange(len(self.turn))
        version = np.cumsum(changed)
        stands = is_asked & (version[newest(self.turn, self.time_ms, self.turn, asked_ms + model_ms)] == version)
        unanswered = Track(self.turn[changed], self.time_ms[changed], np.full(changed.sum(), NO_ANSWER))
        return Track.joined(unanswered, Track(self.turn[stands], asked_ms[stands] + model_ms, probability[stands]))
