"""A row of the dataset, and the dataset's files."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tracekit.errors import TracekitError
from tracekit.models.prompts import NO, YES, YES_NO_PROMPT, fill
from tracekit.storage.run import Run
from tracekit.storage.splits import SPLITS
from tracekit.storage.trace_store import CONTEXT_TYPE, read_parquet
from tracekit.traces import Message

FORMAT_VERSION = 1


class Example(NamedTuple):
    turn_id: str | None  # None for clean text that was never replayed.
    source: str  # "partial" or "clean".
    transcript: str
    raw_transcript: str
    context: tuple[Message, ...]
    language: str | None
    label: int
    distance: int | None
    time_ms: int | None
    next_word: str | None  # What an unfinished text goes on with, where that is known.


SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("turn_id", "source", "transcript", "raw_transcript")),
        ("context", CONTEXT_TYPE),
        ("language", pa.string()),
        *((name, pa.int64()) for name in ("label", "distance", "time_ms")),
        *((name, pa.string()) for name in ("next_word", "prompt", "completion")),
    ]
)


def to_table(examples: Sequence[Example]) -> pa.Table:
    tables = []
    for start in range(0, len(examples), 50_000):  # In pieces, so that the prompts never all exist as Python text.
        columns: dict[str, Any] = dict(
            zip(Example._fields, zip(*examples[start : start + 50_000], strict=True), strict=True)
        )
        columns["prompt"] = [fill(YES_NO_PROMPT, text) for text in columns["transcript"]]
        columns["completion"] = [YES if label else NO for label in columns["label"]]
        tables.append(pa.table(columns, SCHEMA))
    return pa.concat_tables(tables) if tables else SCHEMA.empty_table()


def read_dataset(run: Run) -> tuple[dict[str, pa.Table], dict[str, Any]]:
    """The run's dataset by split, and how it was made. Refuses one that the traces have outgrown."""
    run.header()
    if not run.dataset.exists():
        raise TracekitError(f"{run.folder} has no dataset yet. Run `tracekit label` first.")
    files = {split: read_parquet(run.dataset / f"{split}.parquet", FORMAT_VERSION) for split in SPLITS}
    header = files["train"][1]
    if header["traces"] != run.traces_digest() or any(other != header for _, other in files.values()):
        raise TracekitError(
            f"The traces in {run.folder} changed after the dataset was made. Run `tracekit label` again."
        )
    return {split: table for split, (table, _) in files.items()}, header


def dataset_header(run: Run) -> dict[str, Any] | None:
    path = run.dataset / "train.parquet"
    return read_parquet(path, FORMAT_VERSION, [])[1] if path.exists() else None
