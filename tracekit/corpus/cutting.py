"""Cut long recordings into turns: by a segments table, at long silences, or where the other side speaks."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path

from tracekit.audio.decoding import read_blocks, sound_digest
from tracekit.audio.vad import speech_by_channel
from tracekit.corpus import segments_table as segments
from tracekit.corpus.one_turn_checks import require_one_speaker
from tracekit.corpus.stretches import Exchange, Stretch, contexts, exchanges, said, starts_of_turns
from tracekit.corpus.turn import Turn
from tracekit.defaults import LONGEST_PAUSE_MS
from tracekit.errors import TracekitError, require_range
from tracekit.tables import name_columns
from tracekit.traces import Clip, Span
from tracekit.util.files import PathLike, digest, write_json

LEAD_MS = 500
TRAIL_MS = 2000  # Of the real silence after a turn, where the recording has that much.
TABLE_MARGIN_MS = 300  # A table's times are often a little tight.
OTHER_SIDE_MS = 30_000  # How much of a long speech by the agent is transcribed for context.
CACHE_FROM_MS = 60_000


@dataclass(frozen=True, slots=True)
class Cutting:
    """How recordings become turns. By default each is one, unless it has a segments table beside it."""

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


def numbered(recording: str, index: int, count: int) -> str:
    return recording if count == 1 else f"{recording}/{index + 1:04d}"


class Cutter:
    """`kept` holds the speech spans of long recordings, so that a resumed run need not find them."""

    def __init__(self, cutting: Cutting, kept: Path, columns: Mapping[str, str] | None = None) -> None:
        self.cutting, self._cache = cutting, kept
        self.cancelled = False  # Set from another thread, which then need not wait for hours of sound.
        self._tables_in = cache(segments.tables_in)
        named = name_columns(segments.COLUMNS, columns)
        self._read_table = lru_cache(maxsize=1)(lambda path: segments.read_segments(path, named))

    def require_table_for(self, recordings: Sequence[Turn]) -> None:
        if (table := self.cutting.segments) and None in self._read_table(Path(table)) and len(recordings) > 1:
            raise TracekitError(f"{table} needs a file_name on each row, as there are several recordings.")

    def method(self, recording: Turn) -> str | None:
        """The flags by which this recording is cut, as a run remembers them; None if it stays whole."""
        cutting = self.cutting
        if recording.problem or recording.speech is not None or cutting.one_turn:
            return None
        flags = {"split-at-ms": cutting.split_at_ms, "channel": cutting.channel, "user": cutting.user}
        given = [f"--{name} {value}" for name, value in flags.items() if value is not None]
        if self._table(recording):
            return " ".join(["--segments", *given])
        return " ".join(given) if cutting.split_at_ms or cutting.channel is not None else None

    def cut(self, recording: Turn) -> list[Turn]:
        if self.cutting.channel is not None:
            recording = replace(recording, audio=recording.audio._replace(channel=self.cutting.channel))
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
        split_at_ms = self.cutting.split_at_ms or (LONGEST_PAUSE_MS if other else 0)
        talk = exchanges(user, other, starts_of_turns(user, other, split_at_ms))
        audible = stretches if channel is None else user
        for exchange, context in zip(talk, contexts(talk), strict=True):
            start_ms, end_ms = _bounds(exchange, audible, TABLE_MARGIN_MS, TABLE_MARGIN_MS)
            audio = recording.audio._replace(start_ms=start_ms, end_ms=end_ms, channel=channel)
            yield replace(recording, audio=audio, reference=said(exchange.turn) or None, context=context)

    def _by_speech(self, recording: Turn) -> Iterator[Turn]:
        whole = recording.audio
        channels, length_ms = self.speech(whole)
        user = [Stretch(*span) for span in user_speech(whole, channels)]
        other_channel = 1 - whole.channel if whole.channel is not None and len(channels) == 2 else None
        other = [] if other_channel is None else [Stretch(*span) for span in channels[other_channel]]
        starts = starts_of_turns(user, other, self.cutting.split_at_ms or LONGEST_PAUSE_MS)

        def clip(start_ms: int, end_ms: int) -> Clip:
            start_ms, end_ms = max(0, start_ms), min(end_ms, length_ms)
            return whole._replace(start_ms=whole.start_ms + start_ms, end_ms=whole.start_ms + end_ms)

        for index, exchange in enumerate(exchanges(user, other, starts)):
            start_ms, end_ms = _bounds(exchange, user, LEAD_MS, TRAIL_MS)
            other_side = None
            if prompt := exchange.prompt:
                last_ms = min(prompt[-1].end_ms, exchange.turn[0].start_ms) + TABLE_MARGIN_MS
                first_ms = max(prompt[0].start_ms - LEAD_MS, last_ms - OTHER_SIDE_MS)
                other_side = clip(first_ms, last_ms)._replace(channel=other_channel)
            yield replace(
                recording,
                audio=clip(start_ms, end_ms),
                speech=tuple(Span(s.start_ms - start_ms, s.end_ms - start_ms) for s in exchange.turn),
                context=() if index else recording.context,
                other_side=other_side,
            )

    def speech(self, audio: Clip) -> tuple[list[list[Span]], int]:
        """Every channel's spans and the recording's length. It is read block by block, and only once."""
        kept = self._cache / f"{digest(sound_digest(audio), audio.start_ms, audio.end_ms)}.json"
        if kept.exists():
            channels, length_ms = json.loads(kept.read_bytes())
            return [[Span(*span) for span in spans] for spans in channels], length_ms
        blocks = read_blocks(audio._replace(channel=None))
        found = speech_by_channel(takewhile(lambda _: not self.cancelled, blocks))
        if self.cancelled:
            raise TracekitError("it was not read to the end.")
        if found[1] >= CACHE_FROM_MS:
            write_json(kept, found)
        return found


def user_speech(audio: Clip, channels: Sequence[list[Span]]) -> list[Span]:
    """The chosen channel's spans. With none chosen all must hold one speaker, and the clearest is taken."""
    if audio.channel is None:
        require_one_speaker(channels)
        return max(channels, key=lambda spans: sum(end - start for start, end in spans))
    if audio.channel >= len(channels):
        raise TracekitError(f"it has {len(channels)} channel(s), counted from 0; no {audio.channel}.")
    return channels[audio.channel]


def _bounds(exchange: Exchange, audible: Sequence[Stretch], lead_ms: int, trail_ms: int) -> tuple[int, int]:
    """The turn with some quiet on each side, and nothing of the speech before or after it."""
    first_ms, last_ms = exchange.turn[0].start_ms, max(stretch.end_ms for stretch in exchange.turn)
    before = [min(s.end_ms, first_ms) for s in audible if s.start_ms < first_ms]
    after = [max(s.start_ms, last_ms) for s in audible if s.end_ms > last_ms]
    return max(0, first_ms - lead_ms, *before), min([last_ms + trail_ms, *after])
