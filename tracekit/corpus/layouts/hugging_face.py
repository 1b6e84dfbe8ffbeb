"""Parquet files that hold the audio itself, as Hugging Face `datasets` writes them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from tracekit.corpus.layouts.eot_bench_rows import with_silences
from tracekit.corpus.layouts.manifest import describe
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError, one_line
from tracekit.tables import Columns, Named, parquet_records, record_rows
from tracekit.traces import Clip


def _schema(path: Path) -> pa.Schema:
    try:
        return pq.read_schema(path)
    except (OSError, pa.ArrowException) as error:
        raise TracekitError(f"Cannot read {path} as Parquet ({one_line(error)}).") from None


def _fields(kind: pa.DataType) -> set[str]:
    return {field.name for field in kind} if pa.types.is_struct(kind) else set()


def sound_columns(path: Path) -> list[str]:
    """The columns of a Parquet file that hold encoded audio or samples."""
    return [
        column.name
        for column in _schema(path)
        if _fields(column.type) & {"bytes", "array"} or column.type in (pa.binary(), pa.large_binary())
    ]


def _audio_column(path: Path, found: list[str], columns: Columns) -> str:
    wanted = "".join(columns["file_name"]) or None if isinstance(columns["file_name"], Named) else None
    if wanted is None and len(found) == 1:
        return found[0]
    if (wanted or "audio") not in found:
        raise TracekitError(f"{path} has sound in {', '.join(found)}. Name one with --column audio=NAME.")
    return wanted or "audio"


def read_sound_parquet(path: Path, columns: Columns) -> Iterator[Turn]:
    """A turn for each row. The audio stays in the file until the turn is replayed."""
    schema, found, place = _schema(path), sound_columns(path), str(path.resolve())
    sound = _audio_column(path, found, columns)
    metadata = [name for name in schema.names if name not in found]
    has_paths = "path" in _fields(schema.field(sound).type)
    records = list(parquet_records(path, [*metadata, f"{sound}.path"] if has_paths else metadata))
    names = [PurePosixPath((record.pop(sound, None) or {}).get("path") or "").stem for _, record in records]
    uses = Counter(names)
    for row in record_rows(path, iter(records), {**columns, "file_name": ()}, []):
        index = row.line - 1
        name = names[index] if names[index] and uses[names[index]] == 1 else f"{index:06d}"
        turn = describe(row, f"{path.stem}/{name}", Clip(place, row=index, column=sound))
        yield with_silences(turn, row) if "silence_spans" in row.values else turn
