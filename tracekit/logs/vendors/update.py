"""The Update record, to which every service's messages are converted, and helpers for the readers."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from tracekit.tables import plain_name

Payload = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Update:
    """The newest text of one segment. Times are milliseconds of the stream's audio, or None if a message has none."""

    segment: Hashable
    text: str  # The whole segment so far.
    is_final: bool
    heard_ms: int | None = None  # How much audio the service had taken in.
    start_ms: int | None = None  # When the first word starts.
    end_ms: int | None = None  # When the last word ends.
    stable_text: str = ""  # The start of an open segment that will not change.
    shown: bool = True  # False if an app would not show this update, so that it is not a partial.
    channel: int = 0
    speaker: str | None = None
    by_agent: bool = False  # The text is the agent's reply.
    starts_speech: bool = False  # A voice detector sent it when the user began to speak.


class Vendor(Protocol):
    """Reads one service's messages. Each log gets a new instance, since a message may depend on earlier ones."""

    OPENING: str | None  # The type of the message with which a session begins.

    @staticmethod
    def recognises(message: Payload) -> bool:
        """Whether the message is a transcript from this service."""

    def read(self, message: Payload) -> Iterator[Update]:
        """The updates in the next message of the log. There are none in a message of another kind."""


class SegmentCounter:
    """Numbers the segments of a service that gives them no id. Each final closes one on its channel."""

    def __init__(self) -> None:
        self._finals = Counter[int]()

    def number(self, is_final: bool, channel: int = 0) -> int:
        """The segment that the next message belongs to."""
        segment = self._finals[channel]
        self._finals[channel] += bool(is_final)
        return segment


def milliseconds(seconds: float | str | None) -> int | None:
    return None if seconds is None else round(float(seconds) * 1000)


def speaker_label(value: object) -> str | None:
    """A diarization label as text, or None for the labels by which services say that they do not know."""
    return None if value is None or str(value).lower() in ("", "uu", "unknown") else str(value)


def plain_keys(value: Any) -> Any:
    """A message with keys such as `isfinal`, whether its SDK wrote `IsFinal`, `isFinal` or `is_final`."""
    if isinstance(value, dict):
        return {plain_name(key): plain_keys(inner) for key, inner in value.items()}
    return [plain_keys(inner) for inner in value] if isinstance(value, list) else value
