"""`run/scores/`: the latest score's summary, every turn's outcome, and the probabilities behind them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tracekit.errors import TracekitError, require_version
from tracekit.scoring.figures import Figures
from tracekit.scoring.fires import OUTCOMES
from tracekit.scoring.timeline import Track
from tracekit.storage.run import Run
from tracekit.storage.trace_store import read_parquet, write_parquet
from tracekit.util.files import atomic_folder, file_digest, restored, write_json
from tracekit.util.hub import CARD_FILE

FORMAT_VERSION = 1


def _outcomes(ids: pa.Array, name: str, figures: Figures) -> list[pa.Table]:
    return [
        pa.table(
            {
                "id": ids.filter(turns),
                "detector": pa.repeat(name, turns.sum()),
                "mode": pa.repeat(mode, turns.sum()),
                "outcome": pa.array(OUTCOMES).take(pa.array(fires.outcome[turns], mask=~fires.has_end[turns])),
                **{
                    column: pa.array(getattr(fires, column)[turns], from_pandas=True).cast(pa.int64())
                    for column in ("time_ms", "latency_ms")
                },
            }
        )
        for mode, (fires, turns) in figures.fires.items()
    ]


def save_scores(run: Run, summary: Mapping[str, Any], figures: Mapping[str, Figures], asked: Sequence[str]) -> None:
    header = {"format_version": FORMAT_VERSION}
    first = figures[asked[0]]
    ids = pa.array([trace.id for trace in first.turns.traces])
    outcomes = [table for name, each in figures.items() for table in _outcomes(ids, name, each)]
    probabilities = []
    for name in asked:
        turn, time_ms, probability = figures[name].track
        answers = pa.array(probability, mask=probability < 0)
        probabilities.append(
            pa.table(
                {
                    "id": ids.take(turn),
                    "detector": pa.repeat(name, len(turn)),
                    "time_ms": time_ms,
                    "probability": answers,
                }
            )
        )
    with atomic_folder(run.scores, "scores") as draft:
        write_json(draft / "summary.json", header | dict(summary))
        write_parquet(pa.concat_tables(outcomes), draft / "turns.parquet", header)
        write_parquet(pa.concat_tables(probabilities), draft / "probabilities.parquet", header)


class StoredScores:
    def __init__(self, run: Run) -> None:
        """Refuses scores that the traces or the run's detector have outgrown."""
        run.header()
        self._folder = restored(run.scores)
        if not (path := self._folder / "summary.json").exists():
            raise TracekitError(f"{run.folder} has no scores yet. Run `tracekit score` first.")
        self.summary: dict[str, Any] = json.loads(path.read_bytes())
        require_version(path, self.summary["format_version"], FORMAT_VERSION)
        if self.summary["traces"] != run.traces_digest():
            raise TracekitError(
                f"The traces in {run.folder} changed after they were scored. Run `tracekit score` again."
            )
        if self.summary["own_detector"] != own_detector_digest(run):
            raise TracekitError(f"{run.detector} was trained after the last score. Run `tracekit score` again.")
        self.detector: str = next(iter(self.summary["detectors"]))

    def outcomes(self) -> pa.Table:
        return read_parquet(self._folder / "turns.parquet", FORMAT_VERSION)[0]

    def track(self, ids: Sequence[str]) -> Track:
        """The first detector's track, with turns numbered as in `ids`."""
        import pyarrow.compute as pc

        table = read_parquet(self._folder / "probabilities.parquet", FORMAT_VERSION)[0]
        table = table.filter((pc.field("detector") == self.detector) & pc.field("id").isin(ids))
        turn = pc.index_in(table["id"], pa.array(ids)).to_numpy().astype(np.int64)
        return Track(turn, table["time_ms"].to_numpy(), table["probability"].fill_null(-1).to_numpy()).in_order()


def own_detector_digest(run: Run) -> str | None:
    return file_digest(card) if (card := run.detector / CARD_FILE).exists() else None
