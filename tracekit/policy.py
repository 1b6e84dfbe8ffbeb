"""The policy: how much silence ends a turn, given the probability that the speaker has finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from tracekit import defaults
from tracekit.errors import TracekitError, require_range

NO_ANSWER = -1.0  # Stands for a missing probability in arrays. It is below every threshold.


@dataclass(frozen=True, slots=True)
class Policy:
    """When a detector may end a turn.

    Args:
        threshold: Above this probability, the turn ends after the shortest wait.
        delay_ms: The shortest wait. Speakers breathe mid-sentence, so even a sure detector waits this long.
        timeout_ms: The longest wait. This much silence ends the turn, whatever the detector says.
        waits: Makes the policy graded. These `(probability, wait_ms)` points, in order of probability, give the wait
            up to the threshold, by straight lines between them. Below the first point the wait is the timeout.
    """

    threshold: float = defaults.THRESHOLD
    delay_ms: int = defaults.DELAY_MS
    timeout_ms: int = defaults.TIMEOUT_MS
    waits: tuple[tuple[float, int], ...] = ()

    def __post_init__(self) -> None:
        require_range("--threshold", self.threshold, 0, 1)
        require_range("--delay-ms", self.delay_ms, 0, defaults.MAX_TURN_MS)
        require_range("--timeout-ms", self.timeout_ms, 1, defaults.MAX_TURN_MS)
        object.__setattr__(self, "waits", tuple((probability, wait_ms) for probability, wait_ms in self.waits))
        for probability, wait_ms in self.waits:
            require_range("A probability in --waits", probability, 0, 1)
            require_range("A wait in --waits", wait_ms, 0, defaults.MAX_TURN_MS)
        if any(low[0] >= high[0] or low[1] < high[1] for low, high in pairwise(self.waits)):
            raise TracekitError("In --waits, the probabilities must rise and the waits must not.")

    @classmethod
    def graded(cls, waits: Sequence[tuple[float, int]]) -> Self:
        """The policy with these `(probability, wait_ms)` points, from the longest wait to the shortest."""
        return cls(waits[-1][0], waits[-1][1], waits[0][1], tuple(waits))

    @classmethod
    def timer(cls, timeout_ms: int) -> Self:
        """The policy that ignores the detector."""
        return cls(1.0, min(defaults.DELAY_MS, timeout_ms), timeout_ms)

    @property
    def is_timer(self) -> bool:
        return self.threshold >= 1 and not self.waits

    def detector_wait_ms(self, probability: Any) -> np.ndarray:
        """The silence after which the detector ends the turn, or infinity where it leaves that to the timeout."""
        unsure: Any = np.inf
        if self.waits:
            points, waits_ms = zip(*self.waits, strict=True)
            graded = np.maximum(np.rint(np.interp(probability, points, waits_ms, left=np.inf)), self.delay_ms)
            unsure = np.where(graded < self.timeout_ms, graded, np.inf)
        return np.where(probability > self.threshold, self.delay_ms, unsure)

    def describe(self) -> str:
        """The policy in a few words, for tables and messages."""
        if self.is_timer:
            return f"always waits {self.timeout_ms} ms"
        if self.waits:
            return f"waits {self.delay_ms} to {self.timeout_ms} ms"
        return f"waits {self.delay_ms} ms above {self.threshold:.3g}, else {self.timeout_ms} ms"

    def to_json(self) -> dict[str, Any]:
        """The arguments that make this policy again. Only a graded one has `waits`."""
        fields = {"threshold": self.threshold, "delay_ms": self.delay_ms, "timeout_ms": self.timeout_ms}
        return fields | ({"waits": [list(point) for point in self.waits]} if self.waits else {})


def reason_to_end(policy: Policy, probability: float | None, quiet_ms: float) -> str | None:
    """Why a silence of `quiet_ms` ends the turn, "detector" or "timeout", or None if it does not.

    `scoring.steps.end_silences` applies the same rule to many silences at once, and is tested to agree.
    """
    if probability is not None and quiet_ms >= policy.detector_wait_ms(probability):
        return "detector"
    return "timeout" if quiet_ms >= policy.timeout_ms else None


def next_poll_ms(time_ms: Any, poll_ms: int) -> Any:
    """When a detector that is called on a timer first sees what arrived at `time_ms`."""
    return -(-time_ms // poll_ms) * poll_ms if poll_ms else time_ms
