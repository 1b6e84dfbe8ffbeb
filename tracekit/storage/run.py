"""The run folder: what lives where, and who may write it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from filelock import FileLock, Timeout

from tracekit.defaults import RUN
from tracekit.errors import TracekitError
from tracekit.storage.trace_store import TraceStore, TraceWriter
from tracekit.traces import Trace
from tracekit.util.files import PathLike, digest, file_digest, require_replaceable, restored

if TYPE_CHECKING:
    import pandas as pd


# What a run holds, and the key of each in `ownership.KINDS`.
ENTRY_KINDS = {
    **{name: name for name in ("traces", "dataset", "training", "detector", "scores", "cache")},
    "splits.parquet": "table",
    "report.html": "report",
}


class Run:
    def __init__(self, folder: PathLike = RUN) -> None:
        self.folder = Path(folder)
        if self.folder.exists() and not self.folder.is_dir():
            raise TracekitError(f"--run takes a folder, and {folder} is a file.")
        self.store = TraceStore(self.folder / "traces")
        self.cache = self.folder / "cache"
        self.scores = self.folder / "scores"
        self.splits = self.folder / "splits.parquet"
        self.training = self.folder / "training"
        self.report = self.folder / "report.html"
        self.speech_cache = self.folder / ".speech"

    @property
    def dataset(self) -> Path:
        return restored(self.folder / "dataset")

    @property
    def detector(self) -> Path:
        return restored(self.folder / "detector")

    def require_ours(self, *names: str) -> None:
        """Raise if writing these entries of the run, such as "dataset", would harm a file that is not tracekit's."""
        for name in names:
            require_replaceable(self.folder / name, ENTRY_KINDS[name])

    def header(self) -> dict[str, Any]:
        """How the traces were made. Every step that needs traces passes through here."""
        if (header := self.store.header()) is None:
            raise TracekitError(f"{self.folder} has no traces yet. Run `tracekit replay` or `tracekit import` first.")
        return header

    def traces(self) -> list[Trace]:
        """Every trace, by id."""
        self.header()
        return sorted(self.store, key=lambda trace: trace.id)

    def trace(self, turn_id: str) -> Trace:
        self.header()
        if (found := self.store.find(turn_id)) is None:
            raise TracekitError(f"{self.folder} has no turn {turn_id!r}. `tracekit show` names some.")
        return found

    def table(self) -> pa.Table:
        self.header()
        return pa.concat_tables(self.store.tables()).sort_by("id")

    def traces_digest(self) -> str:
        """Changes when the traces do. Take it before reading them, and store it with what is made of them."""
        return digest(sorted(file_digest(part) for part in self.store.parts()))

    @contextmanager
    def lock(self, what: str, shard: tuple[int, int] | None = None) -> Iterator[None]:
        """Be the only writer of `what`, or of one of its shards. The lock dies with the process."""
        locks = self.folder / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        family = f"{what}.of-{shard[1] if shard else 1}."
        mine = FileLock(locks / f"{family}{shard[0] if shard else 0}", timeout=0)
        try:
            with FileLock(locks / "gate"):
                for other in locks.glob(f"{what}.*"):
                    if not other.name.startswith(family):
                        with FileLock(other, timeout=0):
                            pass
                mine.acquire()
        except Timeout:
            raise TracekitError(
                f"Another tracekit command is writing the {what} of {self.folder}. Wait for it to end."
            ) from None
        try:
            yield
        finally:
            mine.release()

    def writer(self, recognizer: str, settings: Mapping[str, Any], libraries: tuple[str, ...] = ()) -> TraceWriter:
        """A writer for traces made in this way. Refuses to mix them with traces made in another."""
        versions = {name: version(name) for name in ("tracekit-eot", *libraries)}
        return TraceWriter(self.store, {"recognizer": recognizer, "settings": dict(settings), "libraries": versions})


def result_frame(table: pa.Table, summary: Mapping[str, Any]) -> "pd.DataFrame":
    """What a step returns: its rows, with what `--json` prints under `attrs["summary"]`."""
    import pandas as pd

    # Nested columns stay in Arrow: as Python objects they take ten times the memory.
    frame = table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_nested(kind) else None)
    frame.attrs["summary"] = summary
    return frame
