"""The rows of a dataset, and how they are stored in Parquet."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from tracekit.errors import TracekitError
from tracekit.models.prompts import NO, YES, YES_NO_PROMPT, agent_line, fill
from tracekit.spoken import DISTANCE_VERSION
from tracekit.storage.run import Run, result_frame
from tracekit.storage.splits import SPLITS
from tracekit.storage.trace_store import (
    BATCH_BYTES,
    CONTEXT_TYPE,
    read_batches,
    read_parquet,
    to_records,
    write_batches,
)
from tracekit.traces import Message
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
OLD_DATASET_NOTICE = "The dataset was labelled with an earlier definition of distance. Run `tracekit label` again."
EOS_LABELS = ("incomplete", "complete")  # How the eos format spells the labels 0 and 1.

_agent_line = lru_cache(maxsize=1)(agent_line)  # The rows of a turn follow one another, and share its context.


class Example(NamedTuple):
    """A text, labelled as a complete turn or an incomplete one. Labelling writes these and training reads them."""

    transcript: str  # The normalised text, which is what a detector reads.
    label: int  # 1 for complete and 0 for incomplete.
    context: tuple[Message, ...] = ()
    next_word: str | None = None  # The word that follows an incomplete text, if it is known.
    raw_transcript: str = ""
    source: str = "clean"  # "partial" or "clean".
    turn_id: str | None = None  # None for clean text that was never replayed.
    language: str | None = None
    distance: int | None = None  # How many spoken words it is from the complete turn.
    time_ms: int | None = None  # When the partial was emitted.
    before_pause: bool = False  # Whether the text stood in a pause, after which the speaker went on.
    weight: float = 1.0  # How much the row counts in training. It is not stored.

    @property
    def agent(self) -> str:
        """What the agent said last before this turn, in the form in which a prompt holds it."""
        return _agent_line(self.context)


_STORED = Example._fields[:-1]
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("turn_id", "source", "transcript", "raw_transcript")),
        ("context", CONTEXT_TYPE),
        ("language", pa.string()),
        *((name, pa.int64()) for name in ("label", "distance", "time_ms")),
        ("before_pause", pa.bool_()),
        *((name, pa.string()) for name in ("next_word", "prompt", "completion")),
    ]
)


# The columns that grow with the length of a turn. They are never copied whole.
_LONG_TEXTS = ("prefix", "transcript", "raw_transcript", "prompt")
_ROW_BYTES = 200  # About what the other columns take.


class Rows(NamedTuple):
    """One split in the format in which it is stored. The rows of a turn share one context, as its examples do."""

    columns: dict[str, Sequence[Any]]
    schema: pa.Schema


def yes_no_rows(examples: Sequence[Example]) -> Rows:
    """The rows in the yes-no format, each with its prompt and completion."""
    columns = example_columns(examples)
    columns["prompt"] = [fill(YES_NO_PROMPT, example.transcript, example.agent) for example in examples]
    columns["completion"] = [YES if label else NO for label in columns["label"]]
    return Rows(columns, SCHEMA)


def example_columns(examples: Sequence[Example]) -> dict[str, Sequence[Any]]:
    return {name: [example[index] for example in examples] for index, name in enumerate(_STORED)}


def _distinct(contexts: Sequence[tuple[Message, ...]]) -> dict[int, tuple[Message, ...]]:
    """The contexts by their identity, which is quicker to look up than their text."""
    return {id(context): context for context in contexts}


def _tables(rows: Rows) -> Iterator[pa.Table]:
    """The rows as tables below `BATCH_BYTES`. Only in these is a turn's context repeated for each of its rows."""
    contexts = rows.columns["context"]
    chars = {key: sum(len(message.content) + 20 for message in context) for key, context in _distinct(contexts).items()}
    start = size = 0
    for end, (context, raw) in enumerate(zip(contexts, rows.columns["raw_transcript"], strict=True), 1):
        size += _ROW_BYTES + chars[id(context)] + 3 * len(raw)
        if size >= BATCH_BYTES // 2 or end == len(contexts):
            batch = {name: rows.columns[name][start:end] for name in rows.schema.names}
            distinct = _distinct(batch["context"])
            place = {key: index for index, key in enumerate(distinct)}
            places = [place[id(each)] for each in batch["context"]]
            batch["context"] = pa.array(distinct.values(), CONTEXT_TYPE).take(places)
            yield pa.table(batch, rows.schema)
            start, size = end, 0


def write_rows(rows: Rows, path: Path, header: dict[str, Any]) -> None:
    write_batches(_tables(rows), rows.schema, path, header)


def to_frame(splits: dict[str, Rows], summary: Mapping[str, Any]) -> "pd.DataFrame":
    """The rows of all splits with a `split` column. Texts and contexts are the rows' own objects, and not copies."""
    import pandas as pd

    def whole(name: str) -> list[Any]:
        return [value for rows in splits.values() for value in rows.columns[name]]

    schema = splits["train"].schema
    short = {f.name: pa.array(whole(f.name), f.type) for f in schema if f.name not in ("context", *_LONG_TEXTS)}
    short["split"] = pa.concat_arrays([pa.repeat(split, len(rows.columns["label"])) for split, rows in splits.items()])
    frame = result_frame(pa.table(short), summary)
    for position, name in enumerate(schema.names):
        if name not in short:
            values = whole(name)
            if name == "context":
                messages = {key: [each._asdict() for each in context] for key, context in _distinct(values).items()}
                values = [messages[id(context)] for context in values]
            frame.insert(position, name, pd.Series(values, dtype=object))
    return frame


def _read_examples(path: Path) -> list[Example]:
    """The rows of one split, in either the yes-no or the eos format."""
    examples: list[Example] = []
    contexts: dict[Any, tuple[Message, ...]] = {}
    for table in read_batches(path, FORMAT_VERSION):
        if "before_pause" not in table.column_names:  # The first datasets were stored without this column.
            table = table.append_column("before_pause", pa.repeat(False, len(table)))
        columns = {
            name: to_records(table[name], Message) if name == "context" else table[name].to_pylist() for name in _STORED
        }
        columns["label"] = [EOS_LABELS.index(label) if isinstance(label, str) else label for label in columns["label"]]
        columns["context"] = [contexts.setdefault(context, context or ()) for context in columns["context"]]
        examples += map(Example, *columns.values())
    return examples


def has_old_distance(header: dict[str, Any]) -> bool:
    """Whether `label` would now measure other distances than the dataset with this header holds."""
    return header.get("distance_version") != DISTANCE_VERSION


def read_dataset(run: Run) -> tuple[dict[str, list[Example]], dict[str, Any]]:
    """The run's dataset by split, and how it was made. Raises if the dataset is older than the traces."""
    run.header()
    if not run.dataset.exists():
        raise TracekitError(f"{run.folder} has no dataset yet. Run `tracekit label` first.")
    paths = {split: run.dataset / f"{split}.parquet" for split in SPLITS}
    header, *others = (read_parquet(path, FORMAT_VERSION, [])[1] for path in paths.values())
    if header["traces"] != run.traces_digest() or any(other != header for other in others):
        raise TracekitError(
            f"The traces in {run.folder} changed after the dataset was made. Run `tracekit label` again."
        )
    if has_old_distance(header):
        log.warning(OLD_DATASET_NOTICE)
    elif header.get("checks_version", 0) != run.checks_version:
        log.warning(
            "The dataset was labelled with other turns set aside than now. Give --keep-untrusted to both `tracekit "
            "label` and this command, or to neither."
        )
    return {split: _read_examples(path) for split, path in paths.items()}, header


def dataset_header(run: Run) -> dict[str, Any] | None:
    """How the run's dataset was made, or None if it has no dataset."""
    path = run.dataset / "train.parquet"
    return read_parquet(path, FORMAT_VERSION, [])[1] if path.exists() else None
