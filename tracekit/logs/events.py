"""Events: a row per emission, with `id, time_ms, text, is_final`, as JSON Lines, CSV or Parquet."""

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
from tracekit.tables import Columns, Row, name_columns, read_rows
from tracekit.tables.columns import match_columns
from tracekit.tables.times import ABSOLUTE_UNITS, Time, UnitCheck, name_the_unit, read_time, time_columns
from tracekit.traces import Partial, Span, Trace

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
_OF_THE_TURN = frozenset(("speaker", "dialogue", "language", "reference", "context"))


class _Event(NamedTuple):
    time: Time | None  # Only a final may have none.
    text: str
    stable_text: str | None
    is_final: bool


@dataclass(slots=True)
class _Turn:
    """The rows of one id, with their times as the log gives them."""

    events: list[_Event] = field(default_factory=list)
    speech: set[tuple[Time, Time]] | None = None
    speaking: list[tuple[Time, bool]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, str] = field(default_factory=dict)
    log: Path = Path()  # Where its newest row stood.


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
    """What the row says of its whole turn. None is "nothing"."""
    for column in _OF_THE_TURN.intersection(row.values):
        if column == "context":
            yield column, row.context() or None
        else:
            yield column, language_code(row.filled(column)) if column == "language" else row.label(column)
    if not _TURN_TIMES.keys().isdisjoint(row.values):
        yield "speech_end", _time(row, "speech_end")
        yield "turn_start", _time(row, "turn_start")


def _add(turn: _Turn, row: Row) -> None:
    is_final, speaking, speech = bool(row.flag("is_final")), row.flag("speaking"), row.items("speech")
    time, text = _time(row, "time"), row.text("text")
    is_emission = is_final or bool(text.strip()) or (speaking is None and speech is None)
    if time is None and (speaking is not None or (is_emission and not is_final)):
        raise row.error("its time is empty.")
    if is_final and "text" not in row.values:
        raise row.error("this final has no text or transcript.")
    if is_emission:
        if turn.events and turn.events[-1].text == text:
            text = turn.events[-1].text  # One copy for all its repeats.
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


def _origin(turn_id: str, turn: _Turn, has_audio: bool) -> Time | None:
    """What the log's clock showed at the turn's start. Unless the log says, that is the turn's earliest time."""
    groups = ((event.time for event in turn.events), (time for time, _ in turn.speaking), *(turn.speech or ()))
    times = [time for time in chain(*groups, [turn.facts.get("speech_end")]) if time]
    origin = turn.facts.get("turn_start")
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


def _check_units(turn: _Turn, units: UnitCheck) -> None:
    """Each column's last time in a turn tells how long its words took."""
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


def _trace(turn_id: str, turn: _Turn, one_turn: bool, has_audio: bool) -> Trace:
    origin = _origin(turn_id, turn, has_audio)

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
        **{name: fact for name, fact in turn.facts.items() if name in _OF_THE_TURN},
    )


def _has_final(turn: _Turn) -> bool:
    return any(event.is_final for event in turn.events)


def read_events(
    paths: list[Path], columns: Mapping[str, str] | None = None, one_turn: bool = False, has_audio: bool = False
) -> Iterator[Trace | str]:
    """Each turn's trace, or only its id if it has no final.

    Args:
        paths: The logs, in order. A turn may go on in the next file.
        columns: The unusual names of columns, as in {"text": "hypothesis"}.
        one_turn: Whether text that starts afresh after a final continues the same turn. Otherwise it is refused.
        has_audio: Whether the traces will be joined to recordings, so that their times must start with those.
    """
    turns: dict[str, _Turn] = defaultdict(_Turn)
    named, units = name_columns(COLUMNS, columns), UnitCheck()
    for path in paths:
        for row in read_rows(path, named, REQUIRED):
            if (turn_id := row.name("id")) is None:
                raise row.error("id is empty.")
            turn = turns[turn_id]
            if turn.log is not path and row.text("text") and _has_final(turn):
                raise row.error(f"the turn {turn_id!r} already ended in {turn.log}. Ids must be unique.")
            _add(turn, row)
    for turn in filter(_has_final, turns.values()):
        _check_units(turn, units)
    units.require_milliseconds()
    for turn_id in sorted(turns):
        turn = turns.pop(turn_id)
        yield _trace(turn_id, turn, one_turn, has_audio) if _has_final(turn) else turn_id
