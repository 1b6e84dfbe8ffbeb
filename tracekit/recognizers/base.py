"""The interface of a recognizer, its errors and its settings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tracekit import defaults
from tracekit.errors import TracekitError, require_choice, require_range

_SECRET = r"(key|token|secret|password|credentials?(_info)?|authorization)"
SECRET_NAME = re.compile(rf"(^|_|api){_SECRET}$", re.IGNORECASE)
_SECRET_INSIDE = re.compile(rf"://[^/\s]*@|{_SECRET}(=|['\"]:)", re.IGNORECASE)  # In a URL or a mapping.


class Recognizer(Protocol):
    """A streaming recognizer. One object handles many turns, one after another.

    Replay also uses these optional members:

    - `stable_text`: the words that will not change any more. It is read after each `feed`.
    - `language_probabilities(samples)`: a probability for each language code, for turns of unknown language.
    - `feed_without_partial(samples)`: replaces `feed` for the audio after the last step, whose text is not kept.
    - `stream_start_ms` and `cap_hits`: where decoding began, and how many decodes stopped at the token cap.
      They are read after `finish`.
    - `arrivals`: a list of (time.monotonic(), text, stable text), one for each result. A recognizer that has it
      is fed in real time, and its partials are taken from this list.
    """

    def reset(self, language: str | None) -> None:
        """Start a new turn. `language` is a code such as "en", or None if it is unknown."""

    def feed(self, samples: np.ndarray) -> str | None:
        """Take the next 16 kHz mono float32 samples. Return the text of the turn so far, or None for no partial."""

    def finish(self) -> str:
        """End the turn, and return its final transcript."""


class ConnectionLost(TracekitError):
    """Raised by a recognizer whose service missed some audio. Replay starts the turn again."""


class RecognizerUnusable(TracekitError):
    """Raised for a fault that would fail every turn, such as a refused API key. Replay stops."""


@dataclass(frozen=True, slots=True)
class ReplaySettings:
    """Which recognizer to run and how to feed it. `tracekit.replay` describes the fields."""

    recognizer: str = "whisper"
    model: str = defaults.WHISPER
    final_model: str | None = None
    language: str | None = None
    step_ms: int = defaults.STEP_MS
    tail_ms: int = defaults.TAIL_MS
    vad: bool = True
    pause_decode: bool = False
    beam_size: int = 1
    prompt: str | None = None
    compute_type: str | None = None
    device: str = "auto"
    main_language: str | None = None  # The corpus's main language. Replay detects it; users do not set it.
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # For recognizers other than Whisper.

    def __post_init__(self) -> None:
        require_range("--step-ms", self.step_ms, 10, 10_000)
        require_range("--tail-ms", self.tail_ms, 0, 30_000)
        require_range("--beam-size", self.beam_size, 1, 100)
        require_choice("--device", self.device, ("auto", "cpu", "cuda"))
        for name, value in self.options.items():
            if SECRET_NAME.search(name) or _SECRET_INSIDE.search(str(value)):
                raise TracekitError(
                    f"--option {name} looks like a secret, and options are stored with the traces. "
                    "Put it in the environment."
                )


@dataclass(frozen=True, slots=True)
class RecognizerSpec:
    """What replay must know of a recognizer before any worker has built one.

    Attributes:
        build: Makes the recognizer, given the worker's number and how many threads it may use. It must be picklable.
        identity: Everything that decides the recognizer's text. It is stored, and a run resumes only with the same.
        libraries: The packages whose versions are stored with the traces.
        detects_language: Whether the recognizer has `language_probabilities`.
        section_ms: If workers can share a long turn, about how much audio each takes at a time.
        workers: The default number of workers, if that is not one per core.
        worker_bytes: An estimate of one worker's memory.
        service: The name of the hosted service that receives the audio, if there is one.
        unchecked: A phrase for what can change the text but is not in `identity`. A resumed replay warns of it.
    """

    build: Callable[[int, int], Recognizer]
    identity: Mapping[str, Any]
    libraries: tuple[str, ...] = ()
    detects_language: bool = False
    section_ms: int | None = None
    workers: int | None = None
    worker_bytes: int = 500_000_000
    service: str | None = None
    unchecked: str | None = None
