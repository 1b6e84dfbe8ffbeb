"""The interface of the models inside a detector. Scoring, `check`, export and the Endpointer all call only this."""

import shutil
from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tracekit.detectors.moment import Moment
from tracekit.detectors.seen import Seen
from tracekit.errors import TracekitError
from tracekit.util.files import digest
from tracekit.util.hub import content_digest

Input = Literal["text", "audio"]
# A voice detector's silence is certain after four frames, as speech that resumes sooner joins the speech before it.
CERTAIN_SILENCE_MS = 128


class Member:
    """A model that gives the probability that the speaker has finished.

    Its `input` says when it is asked. A "text" member is asked when its `question` changes. An "audio" member is
    asked once in each silence, `asked_after_ms` into it, and its answer stands until speech resumes.
    """

    kind: str  # What `tracekit.json` calls it.
    input: Input = "text"
    asked_after_ms = CERTAIN_SILENCE_MS
    is_asked_at_every_partial = False  # True if its answer may change while the text stands.
    is_instant = False  # True if it takes no time worth caching or waiting for.
    streams_per_call = 1  # How many live streams it pays to answer in one call of `ask_streams`.
    fingerprint = ""  # Changes whenever its answers could. Without one, answers are not cached.

    def __init__(self, name: str) -> None:
        self.name = name
        self.trained_on = Seen()
        self.held_out_file: Path | None = None  # Answers for those turns, from models that had not met them.

    def question(self, moment: Moment) -> Hashable:
        """For a text member, the part of the moment that its answer depends on."""
        return moment.raw_text

    def ask(self, moments: Sequence[Moment]) -> np.ndarray:
        """A probability for each moment."""
        return self._checked(self.predict(moments), moments)

    def ask_next(self, moment: Moment, state: Any) -> tuple[float, Any]:
        """A probability for one moment of a live stream, and a state that makes the stream's next call quicker."""
        return float(self.ask([moment])[0]), None

    def ask_streams(self, moments: Sequence[Moment], states: Sequence[Any]) -> list[tuple[float, Any]]:
        """What `ask_next` gives for each of several live streams."""
        return [self.ask_next(moment, state) for moment, state in zip(moments, states, strict=True)]

    def predict(self, moments: Sequence[Moment]) -> Any:
        raise NotImplementedError

    def save(self, folder: Path) -> dict[str, Any]:
        """Write its files into `folder`, and return the settings that `tracekit.json` must keep."""
        return {}

    def _checked(self, answers: Any, moments: Sequence[Moment]) -> np.ndarray:
        try:
            probabilities = np.array(answers if hasattr(answers, "__len__") else list(answers), np.float64)
        except (TypeError, ValueError):
            raise TracekitError(
                f"The detector {self.name} returned {str(answers)[:60]}, not a list of numbers."
            ) from None
        if probabilities.shape != (len(moments),):
            raise TracekitError(
                f"The detector {self.name} returned {probabilities.size} numbers for {len(moments)} moments."
            )
        if len(wrong := np.flatnonzero(~((probabilities >= 0) & (probabilities <= 1)))):
            raise TracekitError(
                f"The detector {self.name} returned {probabilities[wrong[0]]} for "
                f"{moments[wrong[0]].raw_text[-120:]!r}. A probability lies between 0 and 1."
            )
        return probabilities


class StoredMember(Member):
    """A member that consists of the `files` in `folder`."""

    files: tuple[str, ...]

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        self.folder = folder

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        return digest(self.kind, [content_digest(self.folder / name) for name in self.files])

    def save(self, folder: Path) -> dict[str, Any]:
        for name in self.files:
            shutil.copyfile(self.folder / name, folder / name)
        return {}
