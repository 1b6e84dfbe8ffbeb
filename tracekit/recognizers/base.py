"""What a recognizer is, and how replay gets one into each worker."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tracekit import defaults
from tracekit.errors import TracekitError, require_choice, require_range
from tracekit.util.plugins import load_plugin

_SECRET = r"(key|token|secret|password|credentials?(_info)?|authorization)"
SECRET_NAME = re.compile(rf"(^|_|api){_SECRET}$", re.IGNORECASE)
_SECRET_INSIDE = re.compile(rf"://[^/\s]*@|{_SECRET}(=|['\"]:)", re.IGNORECASE)  # In an address or a mapping.


class Recognizer(Protocol):
    """The plug-in interface.

    Replay also uses these where they exist: `stable_text`, read after each `feed`;
    `language_probabilities(samples)`; and `stream_start_ms` and `cap_hits`, read after `finish`.
    One that has `arrivals` is fed in real time, and lists there each (time.monotonic(), text, stable text).
    """

    def reset(self, language: str | None) -> None: ...

    def feed(self, samples: np.ndarray) -> str | None:
        """Take the next 16 kHz mono float32 samples. Return the turn so far, or None for no emission."""

    def finish(self) -> str: ...


class ConnectionLost(TracekitError):
    """Raised by a recognizer whose service missed some audio. Replay starts the turn again."""


class Unusable(TracekitError):
    """Raised by a recognizer that no other turn would fare better with. Replay stops."""


@dataclass(frozen=True, slots=True)
class ReplaySettings:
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
    main_language: str | None = None  # Of the corpus, as replay found it; not for users to set.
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
class Blueprint:
    build: Callable[[int, int], Recognizer]  # Of a worker's number and its threads. Sent by pickle.
    identity: Mapping[str, Any]  # What decides its text. A run refuses to go on with another.
    libraries: tuple[str, ...] = ()
    detects_language: bool = False
    workers: int | None = None  # Where one per core is not the right number.
    worker_bytes: int = 500_000_000
    service: str | None = None  # Who gets the audio, where it leaves the machine.
    unchecked: str | None = None  # What may change its text and is not in `identity`. A resumed replay names it.


# Each names a function from ReplaySettings to a Blueprint. It runs once, before any worker starts.
RECOGNIZERS = {
    "whisper": "tracekit.recognizers.whisper.exact:blueprint",
    "whisper-fast": "tracekit.recognizers.whisper.fast.recognizer:blueprint",
    "pocketsphinx": "tracekit.recognizers.sphinx:blueprint",
    "command:": "tracekit.recognizers.command:blueprint",
    "livekit:": "tracekit.recognizers.livekit:blueprint",
}
PLUG_IN = "tracekit.recognizers.plug_in:blueprint"
WHISPER_SETTINGS = ("model", "final_model", "beam_size", "prompt", "compute_type")


def find_blueprint(settings: ReplaySettings) -> Blueprint:
    kind, colon, rest = settings.recognizer.partition(":")
    if not (rest.strip() if colon else kind in RECOGNIZERS):
        raise TracekitError(
            f"No recognizer {settings.recognizer!r}. Choose whisper, whisper-fast, pocketsphinx, "
            "module:Class, 'command:PROGRAM ARGS' or livekit:PROVIDER."
        )
    if settings.recognizer in ("whisper", "whisper-fast"):
        if settings.options:
            raise TracekitError(f"{kind} takes no --option. Its settings are flags, such as --beam-size.")
    elif given := [n for n in WHISPER_SETTINGS if getattr(settings, n) != getattr(ReplaySettings(), n)]:
        raise TracekitError(f"--{given[0].replace('_', '-')} is for Whisper. Set up {kind} with --option NAME=VALUE.")
    return load_plugin(RECOGNIZERS.get(kind + colon, PLUG_IN))(settings)
