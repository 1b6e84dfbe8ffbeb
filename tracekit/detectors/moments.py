"""What a plug-in detector is shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS, load_audio
from tracekit.errors import TracekitError
from tracekit.traces import Clip, Message, Trace


@dataclass(frozen=True, slots=True)
class Moment:
    """What a live app has when a partial arrives."""

    text: str  # Normalised.
    raw_text: str
    context: tuple[Message, ...] = ()
    language: str | None = None
    time_ms: int = 0
    _sound: Callable[[], np.ndarray] | None = field(default=None, repr=False, compare=False)

    @property
    def audio(self) -> np.ndarray:
        """The turn's sound up to `time_ms`, as 16 kHz mono float32. Read only when asked for."""
        if self._sound is None:
            raise TracekitError("This detector listens, and there is no audio here.")
        return self._sound()


class Sounds:
    """Turns' audio up to a time, for questions that come turn by turn."""

    def __init__(self) -> None:
        self._load: Callable[[Clip], np.ndarray] = lru_cache(maxsize=2)(load_audio)

    def until(self, trace: Trace, time_ms: int) -> np.ndarray:
        if trace.audio is None:
            raise TracekitError(
                f"This detector listens, and the turn {trace.id!r} has no audio. Import it with --corpus."
            )
        samples = self._load(trace.audio)[: time_ms * SAMPLES_PER_MS]
        return np.pad(samples, (0, time_ms * SAMPLES_PER_MS - len(samples)))
