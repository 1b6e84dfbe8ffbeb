"""Read the log that the Recorder wrote for one call."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import soundfile

from tracekit.corpus.turn_taking import Stretch
from tracekit.errors import TracekitError, require_version
from tracekit.languages import language_code
from tracekit.live.recording.call_files import WAV_HEADER
from tracekit.live.recording.format import FORMAT, FORMAT_VERSION, LOG_SUFFIX, MAX_CALL_MS, SOUND_SUFFIX
from tracekit.logs.event_speech import merge_spans, spans_from_flags
from tracekit.logs.messages import Received
from tracekit.logs.vendors.update import SegmentCounter, Update
from tracekit.tables import Row, is_json, read_json
from tracekit.traces import Span

FLAG_TYPES = ("speech", "app_speech", "agent_speech")
TYPES = (*FLAG_TYPES, "partial", "final", "agent_line", "turn_ended", "tick", "end")
MS_PER_CHARACTER = 60  # An agent's pace, for an app that gives its lines but not when they were played.


@dataclass(frozen=True, slots=True)
class RecordedCall:
    """What happened in one call. Times are milliseconds from its start, and every list is in order of time."""

    path: Path
    id: str
    speaker: str | None
    language: str | None
    updates: list[Received]  # The user's partials and finals.
    languages: dict[int, str]  # By the line of each final that names one.
    speech: list[Span]
    speech_from: str  # A phrase that says which voice detector found it.
    app_speech: list[Span]  # By the app's own voice detector.
    agent_speech: list[Span]
    agent_lines: list[Stretch]
    app_ends_ms: list[int]  # When the app ended a turn.
    end_ms: int  # The last time that the log tells of.
    is_finished: bool  # False if the call is still going on, or its recording was killed or stopped.
    sound: Path | None
    sound_ms: int


def is_recorded_call(path: Path) -> bool:
    """Whether the Recorder wrote this log. Its name tells even if a kill left it empty."""
    if path.name.removesuffix(".gz").endswith(LOG_SUFFIX):
        return True
    first = next(read_json(path), (0, None))[1] if is_json(path) else None
    return isinstance(first, dict) and first.get("format") == FORMAT


def _rows(path: Path) -> Iterator[Row]:
    for line, record in read_json(path, may_be_torn=True):
        if not isinstance(record, dict):
            raise Row(path, line, {}).error("expected a JSON object.")
        yield Row(path, line, record)


def _call_id(header: Row) -> str:
    version, name = header.number("format_version"), header.name("id")
    if header.values.get("format") != FORMAT or version is None or name is None:
        raise header.error("a recorded call starts with its format, format_version and id. Restore its first line.")
    require_version(header.path, int(version), FORMAT_VERSION)
    return name


def _type_and_time(row: Row) -> tuple[str, int]:
    if "format" in row.values:
        raise row.error("a second call begins here. Give each call a file of its own.")
    kind, time_ms = row.text("type"), row.number("time_ms")
    if kind not in TYPES:
        raise row.error(f"type is {kind[:40]!r}, and a recorded call has only {', '.join(TYPES)}.")
    if time_ms is None or not 0 <= time_ms <= MAX_CALL_MS:
        raise row.error(f"time_ms must count from the call's start, up to {MAX_CALL_MS // 3_600_000} hours.")
    if kind in FLAG_TYPES and row.flag("speaking") is None:
        raise row.error("speaking must be true or false.")
    if kind in ("partial", "final", "agent_line") and "text" not in row.values:
        raise row.error(f"this {kind} has no text.")
    return kind, round(time_ms)


def _sound(log: Path, name: str) -> tuple[Path | None, int]:
    """The sound beside a log, and its length. A kill can leave a file that has none yet."""
    path = log.with_name(Path(name).name + SOUND_SUFFIX)
    if not path.is_file() or path.stat().st_size <= WAV_HEADER.size:
        return None, 0
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise TracekitError(
            f"{path} is not readable audio ({error.error_string.rstrip('.')}). "
            "Restore it, or move it away to import the call without sound."
        ) from None
    return path, info.frames * 1000 // info.samplerate


def _updates(transcripts: list[tuple[int, Row]]) -> list[Received]:
    segments, updates = SegmentCounter(), []
    for position, (time_ms, row) in enumerate(transcripts):
        is_final = row.values["type"] == "final"
        update = Update(segments.number(is_final), row.text("text").strip(), is_final)
        updates.append(Received(position, row.line, time_ms, update))
    return updates


def read_call(path: Path) -> RecordedCall | None:
    """The call in this log, or None if not even its first line was written."""
    rows = _rows(path)
    if (header := next(rows, None)) is None:
        return None
    name = _call_id(header)
    events: dict[str, list[tuple[int, Row]]] = defaultdict(list)
    for (kind, time_ms), row in sorted(((_type_and_time(row), row) for row in rows), key=lambda event: event[0][1]):
        events["transcript" if kind in ("partial", "final") else kind].append((time_ms, row))
    end_ms = max((of_kind[-1][0] for of_kind in events.values()), default=0)

    def spans(kind: str) -> list[Span]:
        return list(spans_from_flags([(ms, bool(row.flag("speaking"))) for ms, row in events[kind]], [], end_ms))

    lines = [(time_ms, text) for time_ms, row in events["agent_line"] if (text := row.name("text"))]
    agent_lines = [Stretch(time_ms, time_ms + len(text) * MS_PER_CHARACTER, text) for time_ms, text in lines]
    estimated = list(merge_spans(Span(line.start_ms, line.end_ms) for line in agent_lines))
    named = {row.line: language_code(row.filled("language")) for _, row in events["transcript"]}
    sound, sound_ms = _sound(path, name)
    return RecordedCall(
        path=path,
        id=name,
        speaker=header.label("speaker"),
        language=language_code(header.filled("language")),
        updates=_updates(events["transcript"]),
        languages={line: code for line, code in named.items() if code},
        speech=spans("speech" if events["speech"] else "app_speech"),
        speech_from="tracekit's voice detector" if events["speech"] else "the app's voice detector",
        app_speech=spans("app_speech"),
        agent_speech=spans("agent_speech") if events["agent_speech"] else estimated,
        agent_lines=agent_lines,
        app_ends_ms=[time_ms for time_ms, _ in events["turn_ended"]],
        end_ms=end_ms,
        is_finished=bool(events["end"]),
        sound=sound,
        sound_ms=sound_ms,
    )
