"""The Trace record: everything that a recognizer emitted for one turn."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tracekit.defaults import DELAY_MS, LONGEST_PAUSE_MS

VIEWS = ("text", "stable")


class Message(NamedTuple):
    role: str
    content: str


class Span(NamedTuple):
    start_ms: int
    end_ms: int


class Partial(NamedTuple):
    time_ms: int
    text: str  # The whole turn so far, as an app would show it.
    stable_text: str | None  # The part that is never taken back; None where a log does not tell.

    def read(self, view: str) -> str:
        return self.text if view == "text" else self.stable_text or ""


class Clip(NamedTuple):
    """Where a turn's sound is."""

    path: str
    start_ms: int = 0
    end_ms: int | None = None
    channel: int | None = None  # None mixes the channels.
    row: int | None = None  # For sound inside a Parquet file,
    column: str | None = None  # the cell that holds it.


@dataclass(frozen=True, slots=True)
class Trace:
    """One turn. Times are milliseconds of audio from its start, and None is "not known"."""

    id: str
    partials: tuple[Partial, ...]
    final: str
    speech: tuple[Span, ...] | None = None
    speech_end_ms: int | None = None  # A log may tell this without telling the pauses.
    language: str | None = None
    speaker: str | None = None
    dialogue: str | None = None
    reference: str | None = None
    context: tuple[Message, ...] = ()
    extra: dict[str, str] = field(default_factory=dict)  # The corpus's other columns.
    corpus: str | None = None
    audio: Clip | None = None
    input_digest: str | None = None  # Of all that the recognizer was given, to notice changed audio.
    stream_start_ms: int | None = None  # Where the voice gate opened the stream.
    cap_hits: int = 0  # Decodes that the token cap ended.

    def __post_init__(self) -> None:
        if self.speech:
            object.__setattr__(self, "speech_end_ms", self.speech[-1].end_ms)

    def _repr_html_(self) -> str:
        from tracekit.reporting.display import trace_html

        return trace_html(self)

    @property
    def is_silent(self) -> bool:
        return self.speech == ()

    @property
    def has_end(self) -> bool:
        """Whether the speaker has finished when the recording stops. Some rows of eot-bench stop in a pause."""
        silences = self.extra.get("silence_spans")
        return silences is None or any(span["label"] == "eot" for span in json.loads(silences))

    @property
    def gaps(self) -> list[Span]:
        """Every silence between two stretches of speech."""
        return [Span(before.end_ms, after.start_ms) for before, after in pairwise(self.speech or ())]

    @property
    def pauses(self) -> list[Span]:
        return [gap for gap in self.gaps if DELAY_MS <= gap.end_ms - gap.start_ms <= LONGEST_PAUSE_MS]
