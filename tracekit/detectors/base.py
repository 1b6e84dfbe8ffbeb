"""What scoring asks of a detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracekit.detectors.card import Card
from tracekit.errors import TracekitError
from tracekit.scoring.timeline import Timeline, Track
from tracekit.storage.probability_cache import ProbabilityCache


class Detector:
    card: Card | None = None
    fingerprint = ""  # Changes whenever its answers could.

    def __init__(self, name: str) -> None:
        self.name = name

    def track(self, timeline: Timeline, cache: ProbabilityCache) -> Track:
        raise NotImplementedError

    def checked(self, answers: Any, asked: Sequence[Any]) -> np.ndarray:
        """The answers as an array, if they are one probability for each question."""
        try:
            probabilities = np.array(answers if hasattr(answers, "__len__") else list(answers), np.float64)
        except (TypeError, ValueError):
            raise TracekitError(
                f"The detector {self.name} returned {str(answers)[:60]}, not a list of numbers."
            ) from None
        if probabilities.shape != (len(asked),):
            raise TracekitError(
                f"The detector {self.name} returned {probabilities.size} numbers for {len(asked)} moments."
            )
        if len(wrong := np.flatnonzero(~((probabilities >= 0) & (probabilities <= 1)))):
            raise TracekitError(
                f"The detector {self.name} returned {probabilities[wrong[0]]} for {str(asked[wrong[0]])[:120]}. "
                "A probability lies between 0 and 1."
            )
        return probabilities
