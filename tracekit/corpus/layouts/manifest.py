"""A table with one row per turn: `metadata.csv`, a NeMo manifest, a Common Voice TSV."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from tracekit.corpus.turn import Turn, locate
from tracekit.languages import language_code
from tracekit.tables import Columns, Named, Row, plain_name, read_lines, read_rows, table_suffix
from tracekit.tables.times import ABSOLUTE_UNITS, Time, UnitCheck, name_the_unit, read_time, time_columns
from tracekit.traces import Clip

TIMES: Columns = {
    **time_columns("start"),
    **time_columns("end"),
    **time_columns("recording_start", ABSOLUTE_UNITS),
    "start_ms": ("begin_ms", "offset_ms"),
    "end_ms": ("stop_ms",),
    "duration_ms": (),
    "start_s": ("start", "start_sec", "start_seconds", "start_time", "begin", "offset"),
    "end_s": ("end", "end_sec", "end_seconds", "end_time", "stop"),
    "duration_s": ("duration", "duration_sec", "duration_seconds"),
}
LATEST_MS = 10**9
COLUMNS: Columns = {
    "file_name": ("audio_filepath", "path", "file", "audio", "audio_path", "audio_file", "file_path", "wav"),
    "id": ("turn_id", "utterance_id"),
    "reference": ("text", "transcript", "transcription", "sentence"),
    "language": ("lang", "locale"),
    "speaker": ("speaker_id", "client_id"),
    "dialogue": ("dialogue_id", "dialog", "conversation", "conversation_id"),
    "context": ("messages",),
    **TIMES,
}


def _position_ms(row: Row, time: Time, name: str) -> int:
    position_ms = time.since(read_time(row, "recording_start"))
    if not 0 <= position_ms < LATEST_MS:
        advice = "Or add recording_start_epoch_ms or recording_start_clock." if time.is_clock else name_the_unit(name)
        raise row.error(f"{time.column} is {row.text(time.column)}. Count from the start of the recording. {advice}")
    return round(position_ms)


def read_times(row: Row, units: UnitCheck | None = None) -> tuple[int, int | None] | None:
    """The row's start and end in its recording. None if it has no start, even if it has a duration.

    The row's length is added to `units`, which checks the table's unit once all rows are read.
    """
    start, end = read_time(row, "start"), read_time(row, "end")
    if start is None:
        if end is not None:
            raise row.error("it has an end and no start.")
        return None
    start_ms = _position_ms(row, start, "start")
    if end:
        end_ms, measured = _position_ms(row, end, "end"), [start, end]
    elif (duration := read_time(row, "duration")) and duration.ms:
        end_ms, measured = start_ms + _position_ms(row, duration._replace(is_clock=False), "duration"), [duration]
    else:
        return start_ms, None
    if end_ms < start_ms:
        raise row.error(f"it ends at {end_ms} ms, before its start at {start_ms} ms.")
    if units:
        for time in measured:
            units.add(row.path, time, max(1, end_ms - start_ms), row.text("reference"))
    return start_ms, end_ms


def describe(row: Row, turn_id: str, audio: Clip) -> Turn:
    """A turn with the speaker, reference and other facts that the row gives. `turn_id` is used if it has no id."""
    return Turn(
        id=row.name("id") or turn_id,
        audio=audio,
        language=language_code(row.filled("language")),
        speaker=row.label("speaker"),
        dialogue=row.label("dialogue"),
        reference=row.name("reference"),
        context=row.context(),
        extra=row.others({**COLUMNS, "silence_spans": ()}),  # That key is reserved for eot-bench rows.
        is_one_turn=audio.end_ms is not None,
        origin=f"{row.path}, line {row.line}",
    )


def is_spontaneous_speech(path: Path) -> bool:
    """Whether it is the main table of a Common Voice Spontaneous Speech release."""
    return (
        path.name.lower().startswith("ss-corpus-")
        and table_suffix(path) == ".tsv"
        and (path.parent / "audios").is_dir()
    )


def read_manifest(path: Path, columns: Columns) -> Iterator[Turn]:
    """A turn for each row of the table."""
    folder = path.parent.resolve()
    head = "" if table_suffix(path) == ".parquet" else "".join(islice(read_lines(path), 5))
    is_answers = is_spontaneous_speech(path)  # Each recording is one answer to the question in `prompt`.
    clips = folder / ("audios" if is_answers else "clips")
    common_voice = "clientid" in plain_name(head[:500]) and clips.is_dir()
    if is_answers and not isinstance(columns["context"], Named):
        columns = {**columns, "context": ("prompt",)}
    nemo, units = "audio_filepath" in head, UnitCheck()
    for row in read_rows(path, columns, ["file_name"], quoted=not common_voice):
        if (name := row.name("file_name")) is None:
            raise row.error("file_name is empty.")
        relative = PurePosixPath(name.replace("\\", "/"))
        place = clips / relative if common_voice and "/" not in name else folder / relative
        audio = Clip(locate(name, folder) if nemo else str(place), *read_times(row, units) or (0, None))
        recording = str(relative).removesuffix(relative.suffix)
        turn = describe(row, f"{recording}@{audio.start_ms}" if audio.start_ms else recording, audio)
        if turn.is_one_turn:
            turn = replace(turn, dialogue=turn.dialogue or recording)
        yield replace(turn, is_one_turn=True) if is_answers else turn
    units.require_milliseconds()
