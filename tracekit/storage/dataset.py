"""The rows of a dataset, and how they are stored in Parquet."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tracekit.errors import TracekitError
from tracekit.models.prompts import NO, YES, YES_NO_PROMPT, agent_line, fill
from tracekit.spoken import DISTANCE_VERSION
from tracekit.storage.run import Run
from tracekit.storage.splits import SPLITS
from tracekit.storage.trace_store import CONTEXT_TYPE, read_parquet
from tracekit.traces import Message
from tracekit.util.progress import log

FORMAT_VERSION = 1
OLD_DATASET_NOTICE = "The dataset was labelled with an earlier definition of distance. Run `tracekit label` again."
EOS_LABELS = ("incomplete", "complete")  # How the eos format spells the labels 0 and 1.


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

    @property
    def agent(self) -> str:
        """What the agent said last before this turn, in the form in which a prompt holds it."""
        return agent_line(self.context)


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


def to_table(examples: Sequence[Example]) -> pa.Table:
    """The rows in the yes-no format, each with its prompt and completion."""
    tables = []
    for start in range(0, len(examples), 50_000):  # Batches keep the prompts' memory small.
        columns: dict[str, Any] = dict(
            zip(Example._fields, zip(*examples[start : start + 50_000], strict=True), strict=True)
        )
        columns["prompt"] = [fill(YES_NO_PROMPT, text) for text in columns["transcript"]]
        columns["completion"] = [YES if label else NO for label in columns["label"]]
        tables.append(pa.table(columns, SCHEMA))
    return pa.concat_tables(tables) if tables else SCHEMA.empty_table()


def from_table(table: pa.Table) -> list[Example]:
    """The rows of one split, in either the yes-no or the eos format."""
    if "before_pause" not in table.column_names:  # The first datasets were stored without this column.
        table = table.append_column("before_pause", pa.repeat(False, len(table)))
    columns = {name: table[name].to_pylist() for name in Example._fields}
    columns["label"] = [EOS_LABELS.index(label) if isinstance(label, str) else label for label in columns["label"]]
    columns["context"] = [tuple(Message(**message) for message in context) for context in columns["context"]]
    return list(map(Example, *columns.values()))


def has_old_distance(header: dict[str, Any]) -> bool:
    """Whether `label` would now measure other distances than the dataset with this header holds."""
    return header.get("distance_version") != DISTANCE_VERSION


def read_dataset(run: Run) -> tuple[dict[str, pa.Table], dict[str, Any]]:
    """The run's dataset by split, and how it was made. Raises if the dataset is older than the traces."""
    run.header()
    if not run.dataset.exists():
        raise TracekitError(f"{run.folder} has no dataset yet. Run `tracekit label` first.")
    files = {split: read_parquet(run.dataset / f"{split}.parquet", FORMAT_VERSION) for split in SPLITS}
    header = files["train"][1]
    if header["traces"] != run.traces_digest() or any(other != header for _, other in files.values()):
        raise TracekitError(
            f"The traces in {run.folder} changed after the dataset was made. Run `tracekit label` again."
        )
    if has_old_distance(header):
        log.warning(OLD_DATASET_NOTICE)
    return {split: table for split, (table, _) in files.items()}, header


def dataset_header(run: Run) -> dict[str, Any] | None:
    """How the run's dataset was made, or None if it has no dataset."""
    path = run.dataset / "train.parquet"
    return read_parquet(path, FORMAT_VERSION, [])[1] if path.exists() else None
