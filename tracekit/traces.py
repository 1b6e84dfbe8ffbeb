"""The Trace record: everything that a recognizer emitted for one turn."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from tracekit.defaults import DELAY_MS, LONGEST_PAUSE_MS

VIEWS = ("text", "stable")
PHASES = ("during speech", "in a gap", "after the end", "time unknown")
DISPLAYED_PARTIALS = 60


class Message(NamedTuple):
    """An earlier message of the conversation. Its role is "user" or "assistant", or whatever the corpus calls it."""

    role: str
    content: str


def message_text(content: object) -> str:
    """A message's text. Chat APIs also give a list of parts, of which images and tool calls have none."""
    if isinstance(content, list | tuple):
        return " ".join(filter(None, map(message_text, content)))
    if isinstance(content, Mapping):
        return message_text(content.get("text") or content.get("transcript"))
    if isinstance(content, str | int | float):
        return str(content)
    text = getattr(content, "text", None) or getattr(content, "transcript", None)
    return text if isinstance(text, str) else ""


class Span(NamedTuple):
    """An interval of time, in milliseconds."""

    start_ms: int
    end_ms: int


class Partial(NamedTuple):
    """A transcript that the recognizer emitted before its final one."""

    time_ms: int
    text: str  # The whole turn so far, as an app would show it.
    stable_text: str | None  # The start of `text` that the recognizer will not change. None if a log does not say.

    def read(self, view: str) -> str:
        """The text in one of `VIEWS`: all of it for "text", and only the committed words for "stable"."""
        return self.text if view == "text" else self.stable_text or ""


class Clip(NamedTuple):
    """Where a turn's audio is: a recording, and the part of it that the turn covers."""

    path: str
    start_ms: int = 0
    end_ms: int | None = None  # None is the end of the recording.
    channel: int | None = None  # None mixes the channels.
    row: int | None = None  # If the audio is stored in a Parquet file, `row` and `column` name its cell.
    column: str | None = None

    @property
    def recording(self) -> "Clip":
        """The whole recording that this clip is a part of."""
        return self._replace(start_ms=0, end_ms=None, channel=None)

    @property
    def selection(self) -> tuple[int, int | None, int | None]:
        """The start, end and channel that pick this clip out of its recording."""
        return self.start_ms, self.end_ms, self.channel


@dataclass(frozen=True, slots=True)
class Trace:
    """Everything that a recognizer emitted for one turn, and what is known about the turn.

    Times are milliseconds of audio from the start of the turn. None means that a value is not known.

    Attributes:
        id: The turn's name, which is unique in its run.
        partials: The transcripts before the final one, in order of time.
        final: The recognizer's final transcript.
        speech: The spans in which the user spoke. It is empty if the turn has no speech.
        speech_end_ms: When the speech ended. It is taken from `speech`, but a log may also give it alone.
        language: A language code, such as "en".
        speaker: Who spoke. The turns of one speaker stay in one split.
        dialogue: The conversation that the turn belongs to.
        reference: The correct transcript, if the corpus has one.
        context: The messages before the turn.
        extra: The other columns of the corpus or log, and notes on how the turn was cut.
        corpus: The path of the corpus or log that the turn came from.
        audio: Where the turn's audio is.
        input_digest: A digest of everything that the recognizer was given, which shows when the audio has changed.
        stream_start_ms: Where in the audio the recognizer's stream began, once the VAD had found speech.
        cap_hits: How many decodes were stopped by the limit on tokens.
        blips: Short sounds that brought no word, and so were taken out of `speech` when the trace was read.
        set_aside: Why labels and figures leave the turn out, or None. Like `blips`, it is worked out and not stored.
    """

    id: str
    partials: tuple[Partial, ...]
    final: str
    speech: tuple[Span, ...] | None = None
    speech_end_ms: int | None = None
    language: str | None = None
    speaker: str | None = None
    dialogue: str | None = None
    reference: str | None = None
    context: tuple[Message, ...] = ()
    extra: dict[str, str] = field(default_factory=dict)
    corpus: str | None = None
    audio: Clip | None = None
    input_digest: str | None = None
    stream_start_ms: int | None = None
    cap_hits: int = 0
    blips: tuple[Span, ...] = ()
    set_aside: str | None = None

    def __post_init__(self) -> None:
        if self.speech:
            object.__setattr__(self, "speech_end_ms", self.speech[-1].end_ms)

    @property
    def is_silent(self) -> bool:
        """Whether the turn is known to have no speech."""
        return self.speech == ()

    @property
    def is_usable(self) -> bool:
        """Whether scores count the turn: it has speech and is not set aside."""
        return not self.is_silent and self.set_aside is None

    @property
    def stored_speech(self) -> tuple[Span, ...] | None:
        """The spans as they were recorded, blips included. They identify the turn whether or not it was repaired."""
        return tuple(sorted((*(self.speech or ()), *self.blips))) if self.blips else self.speech

    @property
    def has_sound(self) -> bool:
        """Whether the turn was stored with speech. Such turns are split, so that the checks never move a turn."""
        return self.stored_speech != ()

    @property
    def has_end(self) -> bool:
        """Whether the speaker has finished when the recording stops. Some rows of eot-bench stop in a pause."""
        silences = self.extra.get("silence_spans")
        return silences is None or any(span["label"] == "eot" for span in json.loads(silences))

    @property
    def gaps(self) -> list[Span]:
        """Every silence between two spans of speech."""
        return [Span(before.end_ms, after.start_ms) for before, after in pairwise(self.speech or ())]

    @property
    def pauses(self) -> list[Span]:
        """The gaps that scoring counts as pauses, which last from `DELAY_MS` to `LONGEST_PAUSE_MS`."""
        return [gap for gap in self.gaps if DELAY_MS <= gap.end_ms - gap.start_ms <= LONGEST_PAUSE_MS]

    def phase_at(self, time_ms: int) -> str:
        """Which of `PHASES` the turn is in at `time_ms`."""
        if self.speech_end_ms is None:
            return "time unknown"
        if time_ms >= self.speech_end_ms:
            return "after the end"
        return "in a gap" if any(start <= time_ms < end for start, end in self.gaps) else "during speech"

    def _repr_html_(self) -> str:
        """For Jupyter: the speech and the partials in time, with the words that the final revises underlined."""
        from tracekit.revisions import mark_revised
        from tracekit.text import words
        from tracekit.util.jinja_templates import render_template

        distinct = (next(repeats) for _, repeats in groupby(self.partials, lambda partial: partial.text))
        changes, final = [partial for partial in distinct if partial.text.strip()], words(self.final)
        rows = [
            (partial.time_ms, self.phase_at(partial.time_ms), mark_revised(partial.text, final, self.language))
            for partial in changes[-DISPLAYED_PARTIALS:]
        ]
        length_ms = max(1, self.speech_end_ms or 0, *(partial.time_ms for partial in self.partials[-1:]))
        template = Path(__file__).with_name("trace.html")
        return render_template(template, trace=self, changes=changes, rows=rows, length_ms=length_ms)
