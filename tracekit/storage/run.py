"""The run folder: the paths of its contents, and the locks for writing them."""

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
from tracekit.trust import CHECKS_VERSION, checked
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
    """A run folder, which holds traces and everything that is made from them.

    Creating a Run reads and writes nothing. The methods that read traces raise TracekitError if there are none.

    Args:
        folder: The folder's path. It need not exist yet.
        keep_untrusted: Whether to read every turn as it was recorded. By default, blips are taken out of a turn's
            speech, and a turn that cannot be trusted has the reason in `Trace.set_aside`.
    """

    def __init__(self, folder: PathLike = RUN, *, keep_untrusted: bool = False) -> None:
        self.folder = Path(folder)
        if self.folder.exists() and not self.folder.is_dir():
            raise TracekitError(f"--run takes a folder, and {folder} is a file.")
        self.checks_version = 0 if keep_untrusted else CHECKS_VERSION  # Datasets and scores store it.
        self.store = TraceStore(self.folder / "traces")
        self.cache = self.folder / "cache"
        self.scores = self.folder / "scores"
        self.splits = self.folder / "splits.parquet"
        self.training = self.folder / "training"
        self.report = self.folder / "report.html"
        self.speech_cache = self.folder / ".speech"

    @property
    def dataset(self) -> Path:
        """The folder that `label` writes."""
        return restored(self.folder / "dataset")

    @property
    def detector(self) -> Path:
        """The folder that `train` writes."""
        return restored(self.folder / "detector")

    def require_ours(self, *names: str) -> None:
        """Raise if writing these entries of the run, such as "dataset", would harm a file that is not tracekit's."""
        for name in names:
            require_replaceable(self.folder / name, ENTRY_KINDS[name])

    def header(self) -> dict[str, Any]:
        """How the traces were made: `format_version`, `recognizer`, `settings` and `libraries`."""
        if (header := self.store.header()) is None:
            raise TracekitError(f"{self.folder} has no traces yet. Run `tracekit replay` or `tracekit import` first.")
        return header

    def iter_traces(self) -> Iterator[Trace]:
        """Every trace of the run, in no set order, with one part in memory at a time. There may be none."""
        return map(checked, self.store) if self.checks_version else iter(self.store)

    def traces(self) -> list[Trace]:
        """Every trace of the run, sorted by id. Those that are set aside are among them."""
        self.header()
        return sorted(self.iter_traces(), key=lambda trace: trace.id)

    def trace(self, turn_id: str) -> Trace:
        """The trace of the turn whose id is `turn_id`. Raises if the run has no such turn."""
        self.header()
        if (found := self.store.find(turn_id)) is None:
            raise TracekitError(f"{self.folder} has no turn {turn_id!r}. `tracekit show` names some.")
        return checked(found) if self.checks_version else found

    def table(self) -> pa.Table:
        """The traces as they are stored, as an Arrow table with a row for each turn, sorted by id."""
        self.header()
        return pa.concat_tables(self.store.tables()).sort_by("id")

    def traces_digest(self) -> str:
        """A digest of the stored traces. A step takes it before reading them and stores it, to detect later changes."""
        return digest(sorted(file_digest(part) for part in self.store.parts()))

    @contextmanager
    def lock(self, what: str, shard: tuple[int, int] | None = None) -> Iterator[None]:
        """Hold the lock for writing a part of the run, or raise if another command holds it.

        The operating system releases the lock if the process dies.

        Args:
            what: The part to write, such as "traces" or "dataset".
            shard: `(index, count)` locks only one shard, so that the others of the same count can run beside it.
        """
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
        """A writer of new traces. Raises if the run's traces were made with another recognizer or other settings.

        Args:
            recognizer: The recognizer's name, or "import".
            settings: Every setting that changes the traces.
            libraries: The installed distributions whose versions are stored with the traces.
        """
        versions = {name: version(name) for name in ("tracekit-eot", *libraries)}
        return TraceWriter(self.store, {"recognizer": recognizer, "settings": dict(settings), "libraries": versions})


def result_frame(table: pa.Table, summary: Mapping[str, Any]) -> "pd.DataFrame":
    """The result of a command: its rows as a DataFrame, with what `--json` prints under `attrs["summary"]`."""
    import pandas as pd

    # Nested columns stay in Arrow: as Python objects they take ten times the memory.
    frame = table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_nested(kind) else None)
    frame.attrs["summary"] = summary
    return frame
