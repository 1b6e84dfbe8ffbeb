"""Read logs of events: a row for each partial or final, with `id, time_ms, text, is_final`, in any table format."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from tracekit.defaults import MAX_TURN_MS
from tracekit.errors import TracekitError
from tracekit.languages import language_code
from tracekit.logs.event_speech import merge_spans, spans_from_flags
from tracekit.logs.event_text import Emission, find_restarts, join_segments
from tracekit.logs.left_out import LoggedTurn, NoFinal
from tracekit.logs.log_audio import LogAudio
from tracekit.tables import Columns, Row, name_columns, read_rows
from tracekit.tables.columns import match_columns
from tracekit.tables.times import ABSOLUTE_UNITS, Time, UnitCheck, name_the_unit, read_time, time_columns
from tracekit.traces import Partial, Span, Trace
from tracekit.util.progress import progress

_TURN_TIMES: Columns = {**time_columns("speech_end"), **time_columns("turn_start", ABSOLUTE_UNITS)}
COLUMNS: Columns = {
    "id": ("turn_id",),
    **time_columns("time"),
    "text": ("transcript",),
    "is_final": ("final",),
    "stable_text": (),
    "speaker": ("speaker_id",),
    "dialogue": ("dialogue_id",),
    "language": (),
    "reference": (),
    "context": (),
    "speech": (),
    "speaking": (),
    **_TURN_TIMES,
}
REQUIRED = ("id", "|".join(time_columns("time")), "text|speaking|speech")
_SPAN_KEYS: Columns = {**time_columns("start"), **time_columns("end")}
_TURN_COLUMNS = frozenset(("speaker", "dialogue", "language", "reference", "context"))


class _Event(NamedTuple):
    time: Time | None  # Only a final may have none.
    text: str
    stable_text: str | None
    is_final: bool


@dataclass(slots=True)
class _TurnRows:
    """The rows of one id, with their times as the log gives them."""

    events: list[_Event] = field(default_factory=list)
    speech: set[tuple[Time, Time]] | None = None
    speaking: list[tuple[Time, bool]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, str] = field(default_factory=dict)
    log: Path = Path()  # The file that held its latest row.


def _time(row: Row, name: str) -> Time | None:
    time = read_time(row, name)
    if time and not time.is_clock and not 0 <= time.ms <= MAX_TURN_MS:
        raise row.error(
            f"{time.column} is {row.text(time.column)}. Count from the turn's start, "
            f"up to {MAX_TURN_MS // 60_000} minutes. {name_the_unit(name)}"
        )
    return time


def _spans(row: Row, items: list[Any]) -> Iterator[tuple[Time, Time]]:
    for item in items:
        cells = item if isinstance(item, dict) else {}
        keys = [f"speech.{key}" for key in match_columns(list(cells), _SPAN_KEYS)]
        span = Row(row.path, row.line, dict(zip(keys, cells.values(), strict=True)))
        start, end = _time(span, "speech.start"), _time(span, "speech.end")
        if start is None or end is None or end.ms < start.ms:
            raise row.error("speech must be a list of {start_ms, end_ms}, each with its end after its start.")
        yield start, end


def _facts(row: Row) -> Iterator[tuple[str, Any]]:
    """The facts that the row gives about its whole turn, by name. A value is None if the cell is empty."""
    for column in _TURN_COLUMNS.intersection(row.values):
        if column == "context":
            yield column, row.context() or None
        else:
            yield column, language_code(row.filled(column)) if column == "language" else row.label(column)
    if not _TURN_TIMES.keys().isdisjoint(row.values):
        yield "speech_end", _time(row, "speech_end")
        yield "turn_start", _time(row, "turn_start")


def _add_row(turn: _TurnRows, row: Row) -> None:
    is_final, speaking, speech = bool(row.flag("is_final")), row.flag("speaking"), row.items("speech")
    time, text = _time(row, "time"), row.text("text")
    is_emission = is_final or bool(text.strip()) or (speaking is None and speech is None)
    if time is None and (speaking is not None or (is_emission and not is_final)):
        raise row.error("its time is empty.")
    if is_final and "text" not in row.values:
        raise row.error("this final has no text or transcript.")
    if is_emission:
        if turn.events and turn.events[-1].text == text:
            text = turn.events[-1].text  # Repeats share one string, to save memory.
        stable = None if row.values.get("stable_text") is None else row.text("stable_text")
        turn.events.append(_Event(time, text, stable, is_final))
    if time and speaking is not None:
        turn.speaking.append((time, speaking))
    if speech is not None:
        turn.speech = turn.speech or set()
        turn.speech.update(_spans(row, speech))
    turn.log = row.path
    for name, fact in _facts(row):
        if fact is not None and (earlier := turn.facts.setdefault(name, fact)) != fact:
            now, before = (value.ms if isinstance(value, Time) else value for value in (fact, earlier))
            raise row.error(
                f"{name} is {now!r}, and an earlier row of this turn has {before!r}. Each turn needs an id of its own."
            )
    if not COLUMNS.keys() >= row.values.keys():
        turn.extra = row.others(COLUMNS) | turn.extra


def _times(turn: _TurnRows) -> list[Time]:
    """Every time that the turn's rows give for an emission or for speech."""
    groups = ((event.time for event in turn.events), (time for time, _ in turn.speaking), *(turn.speech or ()))
    return [time for time in chain(*groups, [turn.facts.get("speech_end")]) if time]


def _origin(turn_id: str, turn: _TurnRows, has_audio: bool) -> Time | None:
    """What the log's clock showed at the turn's start. Unless the log says, that is the turn's earliest time."""
    times, origin = _times(turn), turn.facts.get("turn_start")
    if origin is None and any(time.ms > MAX_TURN_MS for time in times):
        if has_audio or not all(time.is_clock for time in times):
            raise TracekitError(
                f"{turn.log}: {turn_id!r} has times of day, which cannot be lined up with its "
                f"{'recording' if has_audio else 'other times'}. Add turn_start_epoch_ms or turn_start_clock."
            )
        origin = min(times)
    if not all(0 <= time.since(origin) <= MAX_TURN_MS for time in times):
        raise TracekitError(
            f"{turn.log}: {turn_id!r} has a time before its start or over {MAX_TURN_MS // 60_000} minutes after it. "
            "Use one clock, and give each turn an id of its own."
        )
    return origin


def _check_units(turn: _TurnRows, units: UnitCheck) -> None:
    """Add the turn to `units`. The last time in each column shows how long the turn's words took to say."""
    said = max((event.text for event in turn.events), key=len)
    for times in (
        [event.time for event in turn.events],
        [turn.facts.get("speech_end")],
    ):
        if last := max(filter(None, times), default=None):
            units.add(turn.log, last, last.ms, said)
    for time in (span := max(turn.speech or [()])):
        units.add(turn.log, time, span[-1].ms, said)


def _is_several_turns(rows: list[Emission]) -> bool:
    """Whether the rows run up to a final, start again and run up to another. Shuffled rows seldom do."""
    restarts = [index for index in range(1, len(rows)) if rows[index].time_ms < rows[index - 1].time_ms]
    runs = [rows[first:last] for first, last in pairwise([0, *restarts, len(rows)])]
    return len(runs) > 1 and all(len(run) > 1 and run[-1].is_final for run in runs)


def _whole_texts(turn_id: str, log: Path, rows: list[Emission], one_turn: bool) -> list[Emission]:
    """The rows in order of time, each with the whole turn so far."""
    if _is_several_turns(rows):
        raise TracekitError(f"{log}: {turn_id!r} ends and then starts again. Each turn needs an id of its own.")
    rows = sorted(rows, key=lambda row: row.time_ms)
    if not (restarts := find_restarts(rows)):
        return rows
    if not one_turn:
        raise TracekitError(
            f"{log}: the text of {turn_id!r} starts afresh after its final {rows[restarts[0]].text[:60]!r}. "
            "If its finals close segments of one turn, join them with --one-turn. "
            "If they close turns, give each an id of its own."
        )
    return join_segments(rows, restarts)


def _end_ms(turn: _TurnRows, origin: Time | None) -> int | None:
    """The latest time in the turn's rows. None if a final has no time, since it may have come at any later one."""
    if any(event.time is None for event in turn.events):
        return None
    return round(max(time.since(origin) for time in _times(turn)))


def _trace(turn_id: str, turn: _TurnRows, origin: Time | None, one_turn: bool) -> Trace:
    def ms(time: Time) -> int:
        return round(time.since(origin))

    rows = [Emission(ms(event.time) if event.time else MAX_TURN_MS, *event[1:]) for event in turn.events]
    rows = _whole_texts(turn_id, turn.log, rows, one_turn)
    speech_end_ms = ms(turn.facts["speech_end"]) if "speech_end" in turn.facts else None
    if turn.speech is None:
        speech = spans_from_flags([(ms(time), flag) for time, flag in turn.speaking], rows, speech_end_ms)
    else:
        speech = merge_spans(Span(ms(start), ms(end)) for start, end in turn.speech)
    final = rows.pop(max(index for index, row in enumerate(rows) if row.is_final)).text
    # Words without any speech show that the voice detector missed them, so the pauses are unknown.
    is_known = speech or (not final.strip() and (turn.speaking or turn.speech is not None))
    return Trace(
        turn_id,
        tuple(Partial(*row[:3]) for row in rows),
        final,
        speech=speech if is_known else None,
        speech_end_ms=speech_end_ms,
        extra=turn.extra,
        corpus=str(turn.log),
        **{name: fact for name, fact in turn.facts.items() if name in _TURN_COLUMNS},
    )


def _has_final(turn: _TurnRows) -> bool:
    return any(event.is_final for event in turn.events)


def read_events(
    paths: list[Path], columns: Mapping[str, str] | None = None, one_turn: bool = False, audio: LogAudio | None = None
) -> Iterator[LoggedTurn]:
    """The trace of each turn in logs of events, or the reason for leaving the turn out.

    Args:
        paths: The logs, in order. A turn may go on in the next file.
        columns: The unusual names of columns, as in {"text": "hypothesis"}.
        one_turn: Whether text that starts afresh after a final continues the same turn. Otherwise it is refused.
        audio: The turns' recordings, if the user gave them. A turn's times must then count from its recording's start.
    """
    turns: dict[str, _TurnRows] = defaultdict(_TurnRows)
    named, units = name_columns(COLUMNS, columns), UnitCheck()
    for path in paths:
        for row in read_rows(path, named, REQUIRED):
            if (turn_id := row.name("id")) is None:
                raise row.error("id is empty.")
            turn = turns[turn_id]
            if turn.log is not path and row.text("text") and _has_final(turn):
                raise row.error(f"the turn {turn_id!r} already ended in {turn.log}. Ids must be unique.")
            _add_row(turn, row)
    for turn in filter(_has_final, turns.values()):
        _check_units(turn, units)
    units.require_milliseconds()
    logged: list[tuple[Trace, int | None]] = []
    for turn_id in sorted(turns):
        if _has_final(turn := turns.pop(turn_id)):
            origin = _origin(turn_id, turn, has_audio=audio is not None)
            logged.append((_trace(turn_id, turn, origin, one_turn), _end_ms(turn, origin) if audio else None))
        else:
            yield NoFinal(turn_id)
    yield from _with_audio(logged, audio) if audio else (trace for trace, _ in logged)


def _with_audio(logged: list[tuple[Trace, int | None]], audio: LogAudio) -> Iterator[LoggedTurn]:
    """Join each trace, which comes with the end of its log, to its recording."""
    for trace, _ in logged:
        audio.find(trace.id)  # A missing recording is reported before the slow part.
    with progress("Finding speech", len(logged)) as advance:
        for trace, end_ms in logged:
            yield audio.join_events(trace, end_ms)
            advance(1)
