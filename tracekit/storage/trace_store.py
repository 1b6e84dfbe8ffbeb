"""Store traces in Parquet parts. Each turn is stored exactly once, even if the writer is killed."""

import json
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from tracekit.errors import TracekitError, one_line, require_version
from tracekit.traces import Clip, Message, Partial, Span, Trace
from tracekit.util.files import atomic_file, atomic_folder, finish_killed_swap, remove_dead_drafts, restored, write_lock
from tracekit.util.ownership import has_our_name, refusal, require_ours

FORMAT_VERSION = 1
PART_TURNS = 1000
FLUSH_EVERY_S = 1.0
BATCH_BYTES = 8_000_000  # About how much of a large file is held in Arrow at a time.

_TEXT, _INTEGER = pa.string(), pa.int64()
CONTEXT_TYPE = pa.list_(pa.struct([("role", _TEXT), ("content", _TEXT)]))
_CLIP_TYPES = (_TEXT, _INTEGER, _INTEGER, _INTEGER, _INTEGER, _TEXT)
SCHEMA = pa.schema(
    [
        *((name, _TEXT) for name in ("id", "language", "speaker", "dialogue", "reference")),
        ("context", CONTEXT_TYPE),
        ("speech", pa.list_(pa.struct([("start_ms", _INTEGER), ("end_ms", _INTEGER)]))),
        ("partials", pa.list_(pa.struct([("time_ms", _INTEGER), ("text", _TEXT), ("stable_text", _TEXT)]))),
        ("final", _TEXT),
        ("speech_end_ms", _INTEGER),
        ("extra", pa.map_(_TEXT, _TEXT)),
        ("corpus", _TEXT),
        ("audio", pa.struct(list(zip(Clip._fields, _CLIP_TYPES, strict=True)))),
        ("input_digest", _TEXT),
        ("stream_start_ms", _INTEGER),
        ("cap_hits", _INTEGER),
    ]
)


def _rows_in_a_batch(rows: int, size: int) -> int:
    """How many of these rows, which take `size` bytes together, fit in `BATCH_BYTES`."""
    return max(1, rows * BATCH_BYTES // max(BATCH_BYTES, size))


def write_batches(
    tables: Iterable[pa.Table], schema: pa.Schema, path: Path, header: dict[str, Any], kind: str = "table"
) -> None:
    """Write the tables as one file, with `header` in its metadata. Only an earlier file of that `kind` is replaced."""
    schema = schema.with_metadata({"tracekit": json.dumps(header)})
    with atomic_file(path, kind) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table, _rows_in_a_batch(len(table), table.nbytes))


def write_parquet(table: pa.Table, path: Path, header: dict[str, Any], kind: str = "table") -> None:
    """Write one table, as `write_batches` does."""
    write_batches([table], table.schema, path, header, kind)


@contextmanager
def _opened(path: Path, supported: int) -> Iterator[tuple[pq.ParquetFile, dict[str, Any]]]:
    try:
        with pq.ParquetFile(path) as file:
            header = json.loads((file.schema_arrow.metadata or {})[b"tracekit"])
            require_version(path, header["format_version"], supported)
            yield file, header
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise TracekitError(
            f"{path} is damaged or was not written by tracekit ({one_line(error)}). "
            "Move it away and run the step that makes it again."
        ) from None


def read_parquet(path: Path, supported: int, columns: Sequence[str] | None = None) -> tuple[pa.Table, dict[str, Any]]:
    """The table and header that `write_parquet` wrote. Raises if the file is damaged or newer than `supported`."""
    with _opened(path, supported) as (file, header):
        return file.read(columns, use_threads=False), header


def read_batches(path: Path, supported: int) -> Iterator[pa.Table]:
    """The table that `read_parquet` gives, a few rows at a time."""
    with _opened(path, supported) as (file, _):
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            rows = _rows_in_a_batch(group.num_rows, group.total_byte_size)
            if rows == group.num_rows:
                yield _with_buffers_released(file.read_row_group(index, use_threads=False))
            else:
                yield from map(pa.table, file.iter_batches(rows, [index], use_threads=False))
    pa.default_memory_pool().release_unused()


def _with_buffers_released(table: pa.Table) -> pa.Table:
    """Arrow keeps the memory of the buffers that it read a table with, which is twice the size of a very long turn."""
    pa.default_memory_pool().release_unused()
    return table


def to_table(traces: Sequence[Trace]) -> pa.Table:
    return pa.table({name: [getattr(trace, name) for trace in traces] for name in SCHEMA.names}, SCHEMA)


def to_records(column: pa.ChunkedArray, record: Any) -> list[tuple[Any, ...] | None]:
    """A column of lists of structs as tuples of `record`, built field by field, which is far quicker."""
    lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # Combining always copies.
    shared: dict[Any, Any] = {}  # Most partials repeat an earlier text; keep one copy of each.
    fields = [[shared.setdefault(v, v) for v in field.to_pylist()] for field in lists.values.flatten()]
    flat = list(map(record, *fields))
    bounds = zip(pairwise(lists.offsets.to_pylist()), lists.is_valid().to_pylist(), strict=True)
    return [tuple(flat[start:end]) if valid else None for (start, end), valid in bounds]


def from_table(table: pa.Table) -> list[Trace]:
    nested = {"context": Message, "speech": Span, "partials": Partial}
    columns: dict[str, list[Any]] = {
        name: to_records(table[name], nested[name]) if name in nested else table[name].to_pylist()
        for name in SCHEMA.names
    }
    columns["extra"] = [dict(pairs) for pairs in columns["extra"]]
    columns["audio"] = [clip and Clip(**clip) for clip in columns["audio"]]
    return [Trace(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


class TraceStore:
    """Reads the traces in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def parts(self) -> list[Path]:
        """The Parquet files that hold the traces."""
        parts = sorted(restored(self.folder).glob("[!._]*.parquet"))
        for part in parts:
            # The name decides, because a user's filtered copy of a part still has our header.
            if not has_our_name(part.name, "traces"):
                raise refusal(part, "was not written by tracekit, and would be read as traces")
        return parts

    def header(self) -> dict[str, Any] | None:
        """The format version, recognizer, settings and library versions; None while there are no traces."""
        parts = self.parts()
        return read_parquet(parts[0], FORMAT_VERSION, [])[1] if parts else None

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (read_parquet(part, FORMAT_VERSION, columns)[0] for part in self.parts())

    def require_same(self, header: dict[str, Any]) -> None:
        """Raise if the stored traces were made with another recognizer or other settings than `header` has."""
        if (stored := self.header()) is None:
            return
        found, wanted = (
            json.loads(json.dumps({"recognizer": made["recognizer"], **made["settings"]})) for made in (stored, header)
        )
        if names := [name for name in wanted | found if found.get(name) != wanted.get(name)]:
            changes = ", ".join(
                f"{name.replace('_', '-')} {found.get(name)!r} (now {wanted.get(name)!r})"
                for name in (names[:1] if names[0] == "recognizer" else names)
            )
            raise TracekitError(f"{self.folder.parent} was made with {changes}. Match it, or use another --run.")

    def find(self, turn_id: str) -> Trace | None:
        for table in self._batches():
            if turn_id in (ids := table["id"].to_pylist()):
                return from_table(table.take([ids.index(turn_id)]))[0]
        return None

    def __iter__(self) -> Iterator[Trace]:
        """Every trace, in no set order, with only a few in memory at a time."""
        return chain.from_iterable(map(from_table, self._batches()))

    def _batches(self) -> Iterator[pa.Table]:
        return chain.from_iterable(read_batches(part, FORMAT_VERSION) for part in self.parts())


class TraceWriter:
    """Adds and replaces traces. A turn's new row takes the place of its old one in one atomic rewrite."""

    def __init__(self, store: TraceStore, header: dict[str, Any]) -> None:
        store.require_same(header)
        self.store, self.folder = store, store.folder
        self.header = {"format_version": FORMAT_VERSION, **header}
        # Shards may replace rows of the same part.
        self.lock = write_lock(self.folder)
        with self.lock:
            require_ours(self.folder, "traces")
            remove_dead_drafts(self.folder)
            finish_killed_swap(self.folder, "traces")
        self.part_of: dict[str, Path] = {}
        for part in store.parts():
            ids = read_parquet(part, FORMAT_VERSION, ["id"])[0]["id"].to_pylist()
            self.part_of |= dict.fromkeys(ids, part)
        self.waiting: list[Trace] = []
        self.flushed = 0.0
        self.open_part, self.free_rows = self.folder, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()  # Also after Ctrl-C, since every waiting trace is complete.

    def add(self, traces: Iterable[Trace]) -> None:
        """Queue the traces, and write the queue if the last write was at least `FLUSH_EVERY_S` ago."""
        self.waiting.extend(traces)
        if time.monotonic() - self.flushed >= FLUSH_EVERY_S:
            self.flush()

    def remove(self, turn_ids: Iterable[str]) -> None:
        """Delete these turns now."""
        by_part = defaultdict(set)
        for turn_id in turn_ids:
            by_part[self.part_of.pop(turn_id)].add(turn_id)
        for part, gone in by_part.items():
            self._rewrite(part, [], gone)

    def commit(self, traces: Sequence[Trace], removed: Sequence[str]) -> None:
        """Make all of these changes or none, by swapping in a changed copy. The caller must be the only writer."""
        if traces or removed:
            with atomic_folder(self.folder, "traces") as draft:
                for part in self.store.parts():
                    shutil.copyfile(part, draft / part.name)
                with TraceWriter(TraceStore(draft), self.header) as copy:
                    copy.remove(removed)
                    copy.add(traces)

    def flush(self) -> None:
        """Write the queued traces."""
        by_part = defaultdict(list)
        for trace in self.waiting:
            by_part[self._part_for(trace.id)].append(trace)
        for part, traces in by_part.items():
            self._rewrite(part, traces, {trace.id for trace in traces})
        self.waiting, self.flushed = [], time.monotonic()

    def _part_for(self, turn_id: str) -> Path:
        if turn_id not in self.part_of:
            if not self.free_rows:
                name = f"part-{len(self.part_of):08d}-{uuid.uuid4().hex[:8]}.parquet"
                self.open_part, self.free_rows = self.folder / name, PART_TURNS
            self.part_of[turn_id] = self.open_part
            self.free_rows -= 1
        return self.part_of[turn_id]

    def _rewrite(self, part: Path, traces: Sequence[Trace], replaced: set[str]) -> None:
        table = to_table(traces)
        with self.lock:
            if part.exists():
                old = read_parquet(part, FORMAT_VERSION)[0]
                kept = pa.array([turn_id not in replaced for turn_id in old["id"].to_pylist()], pa.bool_())
                table = pa.concat_tables([old.filter(kept).cast(SCHEMA), table])
            else:
                self.store.require_same(self.header)  # Another shard may have begun the run meanwhile.
            write_parquet(table.sort_by("id"), part, self.header)
