"""Who speaks when in a long recording, and the turns that this gives. `replay` and `import` both cut by it."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Self

from tracekit.audio.channels import ChannelSpeech, speech_by_channel
from tracekit.audio.decoding import read_blocks, sound_digest
from tracekit.corpus.one_turn_checks import require_one_speaker
from tracekit.corpus.turn import Turn
from tracekit.corpus.turn_taking import Exchange, Stretch, exchanges, turn_starts
from tracekit.errors import TracekitError
from tracekit.traces import Clip, Span
from tracekit.util.files import digest, write_json

LEAD_MS = 500  # How much of the silence before a turn its clip includes.
TRAIL_MS = 2000  # How much of the silence after a turn its clip includes, if the recording has that much.
CACHE_FROM_MS = 60_000  # The speech spans of shorter recordings are quick to find again.
CACHE_VERSION = 3  # Raise it when the same audio would give other spans.


def detect_speech(audio: Clip, cache: Path, is_cancelled: Callable[[], bool] = lambda: False) -> ChannelSpeech:
    """The speech spans of every channel, and the length of the audio in milliseconds.

    Args:
        audio: The recording, which is read block by block.
        cache: The folder that keeps the results for long recordings, so that a resumed run need not read them again.
        is_cancelled: Asked after each block. If it returns True, reading stops with an error.
    """
    cached = cache / f"{digest(CACHE_VERSION, sound_digest(audio), audio.start_ms, audio.end_ms)}.json"
    if cached.exists():
        *kinds, length_ms = json.loads(cached.read_bytes())
        speech, echo = ([[Span(*span) for span in spans] for spans in channels] for channels in kinds)
        return ChannelSpeech(speech, echo, length_ms)
    blocks = read_blocks(audio._replace(channel=None))
    found = speech_by_channel(takewhile(lambda _: not is_cancelled(), blocks))
    if is_cancelled():
        raise TracekitError("it was not read to the end.")
    if found.length_ms >= CACHE_FROM_MS:
        write_json(cached, found)
    return found


def _user_speech(channel: int | None, channels: Sequence[list[Span]]) -> list[Span]:
    """The spans of the chosen channel. Without a choice, all must hold one speaker, and the fullest is used."""
    if channel is None:
        require_one_speaker(channels)
        return max(channels, key=lambda spans: sum(end - start for start, end in spans))
    if channel >= len(channels):
        raise TracekitError(f"it has {len(channels)} channel(s), counted from 0; no {channel}.")
    return channels[channel]


@dataclass(frozen=True, slots=True)
class RecordingSpeech:
    """The speech of the user and of the other side in one recording, in milliseconds from its start."""

    recording: Turn
    user: list[Span]
    other: list[Span]  # Empty unless the recording has two channels and the user's was chosen.
    other_channel: int | None
    length_ms: int
    echo: Sequence[Span] = ()  # Where the user's channel holds only the echo of the other side.

    @classmethod
    def of(cls, recording: Turn, channels: Sequence[list[Span]], echoes: Sequence[list[Span]], length_ms: int) -> Self:
        """Divide the result of `detect_speech` between the two sides. Spans that the corpus gives take precedence."""
        channel = recording.audio.channel
        user = list(recording.speech or _user_speech(channel, channels))
        if channel is None or len(channels) != 2:
            return cls(recording, user, [], None, length_ms)
        return cls(recording, user, channels[1 - channel], 1 - channel, length_ms, echoes[channel])

    def exchanges(self, split_at_ms: int, forced_starts: Iterable[int] = ()) -> list[Exchange]:
        """Group the user's speech into turns, each with what the other side said before it.

        Args:
            split_at_ms: The shortest silence that ends a turn. The other side's speech also ends one.
            forced_starts: Indices into `user` at which a turn starts in any case.
        """
        user, other = ([Stretch(*span) for span in spans] for spans in (self.user, self.other))
        starts = {*turn_starts(user, other, split_at_ms), *forced_starts} - {len(user)}
        return exchanges(user, other, sorted(starts))

    def clip(self, start_ms: int, end_ms: int) -> Clip:
        """The audio between two times, as far as the recording reaches."""
        audio = self.recording.audio
        start_ms, end_ms = max(0, start_ms), min(end_ms, self.length_ms)
        return audio._replace(start_ms=audio.start_ms + start_ms, end_ms=audio.start_ms + end_ms)

    def turn(self, speech: Iterable[Span | Stretch], start_ms: int, end_ms: int) -> Turn:
        """The part of the recording between two times as a turn, with `speech` counted from the turn's start."""
        spans = tuple(Span(span.start_ms - start_ms, span.end_ms - start_ms) for span in speech)
        return replace(self.recording, audio=self.clip(start_ms, end_ms), speech=spans, context=())
