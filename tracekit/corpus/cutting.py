"""Cut long recordings into turns: by a segments table, at long silences, or where the other side speaks."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Self

from tracekit.corpus import segments_table as segments
from tracekit.corpus.recording_speech import LEAD_MS, TRAIL_MS, RecordingSpeech, detect_speech
from tracekit.corpus.turn import Turn
from tracekit.corpus.turn_taking import Exchange, Stretch, contexts, exchanges, said, turn_starts
from tracekit.defaults import LONGEST_PAUSE_MS
from tracekit.errors import TracekitError, require_range
from tracekit.tables import name_columns
from tracekit.traces import Span
from tracekit.util.files import PathLike

TABLE_MARGIN_MS = 300  # Added on each side of a segment, because a table's times are often a little tight.
OTHER_SIDE_MS = 30_000  # At most this much of the agent's speech before a turn is transcribed as its context.


@dataclass(frozen=True, slots=True)
class Cutting:
    """The user's settings for cutting recordings into turns.

    By default a recording is one turn, unless a segments table lies beside it.
    """

    split_at_ms: int | None = None
    channel: int | None = None
    segments: PathLike | None = None
    user: str | None = None
    one_turn: bool = False

    def __post_init__(self) -> None:
        require_range("--split-at-ms", self.split_at_ms, 200)
        require_range("--channel", self.channel, 0)
        if self.one_turn and (self.split_at_ms or self.segments):
            raise TracekitError("--one-turn cannot go with --split-at-ms or --segments.")

    @classmethod
    def from_method(cls, method: str) -> Self:
        """The silence and the channel that a result of `Cutter.method` names."""
        found = (re.search(rf"--{name} (\d+)", method) for name in ("split-at-ms", "channel"))
        split_at_ms, channel = (int(match[1]) if match else None for match in found)
        return cls(split_at_ms, channel)

    def on_channel(self, recording: Turn) -> Turn:
        """The recording with the user's channel selected, if one was chosen."""
        if self.channel is None:
            return recording
        return replace(recording, audio=recording.audio._replace(channel=self.channel))

    def ending_silence_ms(self, has_other_side: bool, alone_ms: int = LONGEST_PAUSE_MS) -> int:
        """The shortest silence that ends a turn: the user's choice, or else a default.

        Args:
            has_other_side: Whether the other side's speech is known. It then ends turns, and a pause does not.
            alone_ms: The default when only the user's speech is known.
        """
        return self.split_at_ms or (LONGEST_PAUSE_MS if has_other_side else alone_ms)


def numbered(recording: str, index: int, count: int) -> str:
    """The id of one of a recording's `count` turns, such as `call/0003`. An only turn keeps the recording's id."""
    return recording if count == 1 else f"{recording}/{index + 1:04d}"


class Cutter:
    """Cuts the recordings of a corpus into turns.

    Args:
        cutting: The user's settings.
        speech_cache: The folder that keeps the speech spans of long recordings.
        columns: Unusual column names in segments tables, as in {"role": "party"}.
    """

    def __init__(self, cutting: Cutting, speech_cache: Path, columns: Mapping[str, str] | None = None) -> None:
        self.cutting, self._speech_cache = cutting, speech_cache
        self.cancelled = False  # Another thread sets this, so that it need not wait while hours of audio are read.
        self._tables_in = cache(segments.tables_in)
        named = name_columns(segments.COLUMNS, columns)
        self._read_table = lru_cache(maxsize=1)(lambda path: segments.read_segments(path, named))

    def require_table_for(self, recordings: Sequence[Turn]) -> None:
        """Raise if there are several recordings and the given segments table does not say which a row is about."""
        if (table := self.cutting.segments) and None in self._read_table(Path(table)) and len(recordings) > 1:
            raise TracekitError(f"{table} needs a file_name on each row, as there are several recordings.")

    def method(self, recording: Turn) -> str | None:
        """The flags by which this recording is cut, in the form that a run stores, or None if it stays whole."""
        cutting = self.cutting
        if recording.problem or recording.speech is not None or cutting.one_turn:
            return None
        flags = {"split-at-ms": cutting.split_at_ms, "channel": cutting.channel, "user": cutting.user}
        given = [f"--{name} {value}" for name, value in flags.items() if value is not None]
        if self._table(recording):
            return " ".join(["--segments", *given])
        return " ".join(given) if cutting.split_at_ms or cutting.channel is not None else None

    def cut(self, recording: Turn) -> list[Turn]:
        """The recording's turns, in order of time."""
        recording = self.cutting.on_channel(recording)
        if (method := self.method(recording)) is None:
            return [replace(recording, is_one_turn=True) if self.cutting.one_turn else recording]
        table = self._table(recording)
        turns = list(self._by_table(recording, table) if table else self._by_speech(recording))
        turns = turns or [replace(recording, speech=())]
        return [
            replace(
                turn,
                id=numbered(recording.id, index, len(turns)),
                dialogue=recording.dialogue or recording.id,
                reference=turn.reference if table or len(turns) == 1 else None,
                extra=recording.extra | {"recording": recording.id, "cut_by": method},
                is_one_turn=True,
            )
            for index, turn in enumerate(turns)
        ]

    def _table(self, recording: Turn) -> PathLike | None:
        if self.cutting.segments or recording.is_one_turn or recording.audio.row is not None:
            return self.cutting.segments
        folder, name = os.path.split(recording.audio.path)
        return self._tables_in(folder).get(os.path.splitext(name)[0])

    def _by_table(self, recording: Turn, table: PathLike) -> Iterator[Turn]:
        found, path = self._read_table(Path(table)), Path(recording.audio.path)
        names = (recording.id, recording.id + path.suffix, str(path), path.name, path.stem, None)
        if (stretches := next((found[name] for name in names if name in found), None)) is None:
            raise TracekitError(f"{table} has no segments for it.")
        role, channel = segments.find_user(recording.audio, stretches, self.cutting.user)
        user = [stretch for stretch in stretches if stretch.speaker == role]
        other = [stretch for stretch in stretches if stretch.speaker != role]
        split_at_ms = self.cutting.ending_silence_ms(bool(other), alone_ms=0)  # Alone, each segment is a turn.
        talk = exchanges(user, other, turn_starts(user, other, split_at_ms))
        audible = stretches if channel is None else user
        for exchange, context in zip(talk, contexts(talk), strict=True):
            start_ms, end_ms = _bounds(exchange, audible, TABLE_MARGIN_MS, TABLE_MARGIN_MS)
            audio = recording.audio._replace(start_ms=start_ms, end_ms=end_ms, channel=channel)
            yield replace(recording, audio=audio, reference=said(exchange.turn) or None, context=context)

    def _by_speech(self, recording: Turn) -> Iterator[Turn]:
        detected = detect_speech(recording.audio, self._speech_cache, lambda: self.cancelled)
        speech = RecordingSpeech.of(recording, *detected)
        audible = [*speech.user, *speech.echo]  # A clip stops before an echo, which a recognizer would transcribe.
        for index, exchange in enumerate(speech.exchanges(self.cutting.ending_silence_ms(bool(speech.other)))):
            turn = speech.turn(exchange.turn, *_bounds(exchange, audible, LEAD_MS, TRAIL_MS))
            if prompt := exchange.prompt:
                last_ms = min(prompt[-1].end_ms, exchange.turn[0].start_ms) + TABLE_MARGIN_MS
                first_ms = max(prompt[0].start_ms - LEAD_MS, last_ms - OTHER_SIDE_MS)
                turn = replace(turn, other_side=speech.clip(first_ms, last_ms)._replace(channel=speech.other_channel))
            yield turn if index else replace(turn, context=recording.context)


def _bounds(exchange: Exchange, audible: Sequence[Span | Stretch], lead_ms: int, trail_ms: int) -> tuple[int, int]:
    """The start and end of a turn's clip: some silence on each side, but none of the speech before or after it."""
    first_ms, last_ms = exchange.turn[0].start_ms, max(stretch.end_ms for stretch in exchange.turn)
    before = [min(s.end_ms, first_ms) for s in audible if s.start_ms < first_ms]
    after = [max(s.start_ms, last_ms) for s in audible if s.end_ms > last_ms]
    return max(0, first_ms - lead_ms, *before), min([last_ms + trail_ms, *after])
