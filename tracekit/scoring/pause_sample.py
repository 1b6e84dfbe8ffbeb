"""The pauses that a policy is tuned on, with weights, and the recombined pauses that steady a small sample."""

from dataclasses import dataclass

import numpy as np

from tracekit.policy import Policy
from tracekit.scoring.steps import Steps, end_silences
from tracekit.scoring.timeline import Silences, pick

RECOMBINED_SCORES, RECOMBINED_LENGTHS = 60, 24


@dataclass(frozen=True, slots=True)
class PauseSample:
    steps: Steps  # Its silences are just these pauses.
    ended_ms: np.ndarray  # For each pause, when another policy cuts it off, or infinity.
    weight: np.ndarray

    @classmethod
    def of(cls, steps: Steps, ended_ms: np.ndarray, chosen: np.ndarray) -> "PauseSample":
        """The `chosen` silences, each with a weight of 1."""
        own = steps.where(chosen[steps.silence])
        number = (np.cumsum(chosen) - 1)[own.silence]
        compact = Steps(steps.silences.where(chosen), number, own.start_ms, own.end_ms, own.probability)
        return cls(compact, ended_ms[chosen], np.ones(chosen.sum()))

    def are_cut(self, policy: Policy) -> np.ndarray:
        return np.isfinite(np.minimum(end_silences(self.steps, policy).after_ms, self.ended_ms))

    def largest_of_each(self, values: np.ndarray) -> np.ndarray:
        """The largest of each pause's values, given one for each step. It is infinite if another policy cuts it off."""
        largest = np.where(np.isfinite(self.ended_ms), np.inf, -np.inf)
        np.maximum.at(largest, self.steps.silence, values)
        return largest

    def with_recombined(self, total_weight: float) -> "PauseSample":
        """These pauses, and pairs of one's probabilities with another's length that weigh `total_weight` together.

        A cut-off takes both a high probability and a long pause, so a small sample has only two or three to go by.
        The two have little to do with each other, and pairing them anew uses what every pause tells of each.
        """
        steps, lengths_ms = self.steps, self.steps.silences.length_ms
        counts = np.bincount(steps.silence, minlength=len(lengths_ms))
        last_step = np.where(counts > 0, np.cumsum(counts) - 1, -1)
        scored, score_weight = _representatives(pick(steps.probability, last_step, -1), RECOMBINED_SCORES)
        timed, length_weight = _representatives(lengths_ms, RECOMBINED_LENGTHS)
        source, length_ms = np.repeat(scored, len(timed)), np.tile(lengths_ms[timed], len(scored))

        # Each pair gets a copy of its source's steps, cut short or with the last one drawn out to the new length.
        pair = np.repeat(np.arange(len(source)), counts[source])
        step = np.arange(len(pair)) + np.repeat(last_step[source] + 1 - np.cumsum(counts[source]), counts[source])
        is_drawn_out = steps.end_ms[step] == lengths_ms[source][pair]
        end_ms = np.where(is_drawn_out, length_ms[pair], np.minimum(steps.end_ms[step], length_ms[pair]))
        lasts = steps.start_ms[step] < end_ms
        all_lengths_ms = np.append(lengths_ms, length_ms)
        joined = Steps(
            Silences(np.arange(len(all_lengths_ms)), np.zeros_like(all_lengths_ms), all_lengths_ms),
            np.append(steps.silence, len(lengths_ms) + pair[lasts]),
            np.append(steps.start_ms, steps.start_ms[step[lasts]]),
            np.append(steps.end_ms, end_ms[lasts]),
            np.append(steps.probability, steps.probability[step[lasts]]),
        )
        ended_ms = np.where(self.ended_ms[source] < length_ms, self.ended_ms[source], np.inf)
        weight = total_weight * np.outer(score_weight, length_weight).ravel()
        return PauseSample(joined, np.append(self.ended_ms, ended_ms), np.append(self.weight, weight))


def _representatives(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` indices that stand for all the values, and the share that each stands for.

    They lie closest together among the largest values, which decide the cut-offs.
    """
    edges = np.unique(np.rint(len(values) * np.linspace(0, 1, count + 1) ** 2).astype(np.int64))
    middles = (edges[:-1] + edges[1:] - 1) // 2
    return np.argsort(-values, kind="stable")[middles], np.diff(edges) / len(values)
