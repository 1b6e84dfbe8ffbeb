"""`run/scores/`: the latest score's summary, every turn's outcome, and the probabilities behind them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tracekit.errors import TracekitError, one_line, require_version
from tracekit.spoken import DISTANCE_VERSION
from tracekit.storage.run import Run
from tracekit.storage.trace_store import read_parquet, write_parquet
from tracekit.trust import CHECKS_VERSION
from tracekit.util.files import atomic_folder, file_digest, restored, write_json
from tracekit.util.hub import CARD_FILE

FORMAT_VERSION = 2
OLD_SCORE_NOTICE = (
    "This score counted right and early fires with an earlier definition of distance. Run `tracekit score` again."
)
NO_MEMBERS = pa.schema(
    {"id": "string", "detector": "string", "time_ms": "int64", "probability": "float64", "member": "string"}
).empty_table()


class ScoreTables(NamedTuple):
    """Each is stored in a Parquet file of its name."""

    turns: pa.Table
    probabilities: pa.Table
    ungated: pa.Table  # The probabilities that the ungated counts read.
    members: pa.Table  # What each member of a combined detector said in the silences.


def own_detector_digest(run: Run) -> str | None:
    return file_digest(card) if (card := run.detector / CARD_FILE).exists() else None


class StoredScores:
    def __init__(self, run: Run) -> None:
        """Raises if the scores are older than the traces or the run's detector."""
        run.header()
        self._folder = restored(run.scores)
        if not (path := self._folder / "summary.json").exists():
            raise TracekitError(f"{run.folder} has no scores yet. Run `tracekit score` first.")
        try:
            self.summary: dict[str, Any] = json.loads(path.read_bytes())
            require_version(path, self.summary["format_version"], FORMAT_VERSION)
        except (ValueError, KeyError, TypeError) as error:
            raise TracekitError(f"{path} is damaged ({one_line(error)}). Move it away and score again.") from None
        if self.summary["traces"] != run.traces_digest():
            raise TracekitError(
                f"The traces in {run.folder} changed after they were scored. Run `tracekit score` again."
            )
        if self.summary["own_detector"] != own_detector_digest(run):
            raise TracekitError(f"{run.detector} changed after the last score. Run `tracekit score` again.")
        self.checks_version: int = self.summary.get("checks_version", 0)
        if self.checks_version not in (0, CHECKS_VERSION):
            raise TracekitError("Other turns are set aside now than in the last score. Run `tracekit score` again.")
        self.run = Run(run.folder, keep_untrusted=not self.checks_version)  # It gives the turns as they were scored.
        for result in self.summary["detectors"].values():
            result.setdefault("is_baseline", "verdict" not in result)  # Version 1 did not say.
        self.has_old_distance = self.summary.get("distance_version") != DISTANCE_VERSION
        if self.has_old_distance:
            self.summary["notices"] = [*self.summary.get("notices", ()), OLD_SCORE_NOTICE]
        self.detector: str = next(iter(self.summary["detectors"]))

    def table(self, name: str) -> pa.Table:
        """One of the `ScoreTables`. In version 1, the ungated counts read the same probabilities as the others."""
        if name == "members" and not (self._folder / "members.parquet").exists():
            return NO_MEMBERS  # A score need not have this table.
        is_shared = name == "ungated" and self.summary["format_version"] == 1
        return read_parquet(self._folder / f"{'probabilities' if is_shared else name}.parquet", FORMAT_VERSION)[0]


def save_scores(run: Run, summary: Mapping[str, Any], tables: ScoreTables, keeps_others: bool) -> None:
    """Store a score in place of the last one.

    With `keeps_others`, the named detectors of the last score that are not in this one stay, if that score is still
    valid. Each is marked with the signature and the settings of the score that it came from.
    """
    header = {"format_version": FORMAT_VERSION}
    with atomic_folder(run.scores, "scores") as draft:
        if keeps_others:
            summary, tables = _with_earlier(run, summary, tables)
        write_json(draft / "summary.json", header | dict(summary))
        for name, table in tables._asdict().items():
            write_parquet(table, draft / f"{name}.parquet", header)


def _left_out(summary: Mapping[str, Any]) -> tuple[object, ...]:
    """What the checks of turns took from a score. Two scores of the same traces that agree in it had the same turns."""
    return summary.get("set_aside", {}), summary.get("repaired", 0), summary.get("no_speech", 0)


def _with_earlier(run: Run, summary: Mapping[str, Any], tables: ScoreTables) -> tuple[Mapping[str, Any], ScoreTables]:
    try:
        earlier = StoredScores(run)
        origin = {name: earlier.summary.get(name) for name in ("signature", "settings", "split", "turns", "current")}
        kept = {
            name: {"earlier_score": origin} | result
            for name, result in earlier.summary["detectors"].items()
            if not result["is_baseline"] and name not in summary["detectors"]
        }
        if not kept or earlier.has_old_distance or _left_out(earlier.summary) != _left_out(summary):
            return summary, tables
        rows = [earlier.table(name).filter(pc.field("detector").isin(list(kept))) for name in ScoreTables._fields]
    except TracekitError:  # There is no earlier score, or it no longer describes this run.
        return summary, tables
    joined = ScoreTables(*(pa.concat_tables(pair) for pair in zip(tables, rows, strict=True)))
    return {**summary, "detectors": summary["detectors"] | kept}, joined
