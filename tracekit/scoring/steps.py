"""Silences cut into steps during which the probability stands still, and when a policy ends each silence.

silence  |------------------------------------|
steps    |  no answer  |    0.4    |   0.9    |
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tracekit.policy import Policy
from tracekit.scoring.timeline import Silences, Track, first_of_each, newest, pick, stamp

Rule = tuple[Any, Policy]  # A mask over steps, or `...` for all of them, and the policy that holds there.


@dataclass(frozen=True, slots=True)
class Steps:
    """In order of silence and time. Times count from the start of the silence."""

    silences: Silences
    silence: np.ndarray  # An index into `silences`.
    start_ms: np.ndarray
    end_ms: np.ndarray
    probability: np.ndarray

    @property
    def turn(self) -> np.ndarray:
        return self.silences.turn[self.silence]

    @property
    def time_ms(self) -> np.ndarray:
        """When each step starts, from the start of its turn."""
        return self.silences.start_ms[self.silence] + self.start_ms

    def where(self, chosen: np.ndarray) -> "Steps":
        columns = (self.silence, self.start_ms, self.end_ms, self.probability)
        return Steps(self.silences, *(column[chosen] for column in columns))

    def following(self, track: Track) -> "Steps":
        """The same steps with the track's probabilities."""
        return replace(self, probability=track.at(self.turn, self.time_ms))


def cut_silences(silences: Silences, chosen: np.ndarray, changes: Sequence[tuple[np.ndarray, np.ndarray]]) -> Steps:
    """Steps that cover the `chosen` silences, with a new one at each (turn, time) of `changes`. None has an answer."""
    starts = (silences.turn[chosen], silences.start_ms[chosen])
    turn, time_ms = map(np.concatenate, zip(starts, *changes, strict=True))
    silence = newest(silences.turn, silences.start_ms, turn, time_ms)
    start_ms = time_ms - pick(silences.start_ms, silence, 0)
    inside = pick(chosen, silence, False) & (start_ms < pick(silences.length_ms, silence, 0))
    first = np.unique(stamp(silence[inside], start_ms[inside]), return_index=True)[1]
    silence, start_ms = silence[inside][first], start_ms[inside][first]
    is_last = np.diff(silence, append=-1) != 0
    end_ms = np.where(is_last, silences.length_ms[silence], np.roll(start_ms, -1))
    return Steps(silences, silence, start_ms, end_ms, np.full(len(silence), np.nan))


def steps_in(track: Track, silences: Silences, chosen: np.ndarray) -> Steps:
    """The track inside the `chosen` silences."""
    return cut_silences(silences, chosen, [track.changes()]).following(track)


class Endings(NamedTuple):
    """One entry for each silence."""

    after_ms: np.ndarray  # How far into it the turn is ended. Infinity if it is not, or if it had no steps.
    by_detector: np.ndarray  # False for a timeout.

    def merged(self, other: "Endings") -> "Endings":
        """The endings of two sets of different silences."""
        return Endings(np.minimum(self.after_ms, other.after_ms), self.by_detector | other.by_detector)


def end_silences(steps: Steps, rules: Policy | Sequence[Rule]) -> Endings:
    """Apply one policy to all steps, or each rule to its own. A later rule overrides an earlier one."""
    sure_ms, timeout_ms = np.full((2, len(steps.silence)), np.inf)
    for chosen, policy in [(..., rules)] if isinstance(rules, Policy) else rules:
        sure_ms[chosen], timeout_ms[chosen] = policy.detector_wait_ms(steps.probability[chosen]), policy.timeout_ms
    after_ms = np.maximum(steps.start_ms, np.minimum(sure_ms, timeout_ms))
    first = first_of_each(steps.silence, after_ms < steps.end_ms, len(steps.silences.turn))
    return Endings(pick(after_ms, first, np.inf), pick(sure_ms <= after_ms, first, False))
