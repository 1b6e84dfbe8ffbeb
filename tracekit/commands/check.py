"""The `check` step: a detector on written sentences and cuts."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tracekit import defaults
from tracekit.detectors.base import Detector
from tracekit.detectors.fusion import Fusion
from tracekit.detectors.registry import Given, Reading, find_detectors
from tracekit.detectors.smart_turn import SmartTurn
from tracekit.errors import TracekitError, require_range
from tracekit.models.prompts import agent_line
from tracekit.scoring.statistics import auc
from tracekit.scoring.timeline import Timeline
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.storage.run import Run
from tracekit.tables import read_rows
from tracekit.traces import Partial, Trace
from tracekit.training.examples import COLUMNS, read_label
from tracekit.training.row_metrics import EVEN_ODDS
from tracekit.util.files import PathLike, sample_folder

if TYPE_CHECKING:
    import pandas as pd


def _threshold(detector: Detector) -> float:
    """Even odds for a trained detector: its policy's threshold is for timing pauses, not for sorting sentences."""
    return EVEN_ODDS if detector.card and detector.card.recipe != "zero-shot" else defaults.THRESHOLD


def _figures(cases: "pd.DataFrame") -> dict[str, Any]:
    return {"cases": len(cases), "correct": int(cases["correct"].sum())}


def check(
    cases: PathLike | None = None,
    detector: Given | None = None,
    *,
    run: PathLike = defaults.RUN,
    threshold: float | None = None,
    recipe: str | None = None,
    prompt: str | None = None,
    answers: Sequence[str] = (),
    keep_punctuation: bool = False,
) -> "pd.DataFrame":
    """A row for each case of a table of `text, label`, by default the packaged ones, with its probability."""
    import pandas as pd

    require_range("--threshold", threshold, 0, 1)
    path = Path(cases) if cases else sample_folder() / "cases.csv"
    rows = list(read_rows(path, COLUMNS, ["transcript", "label"]))
    if not rows:
        raise TracekitError(f"{path} holds no cases.")
    frame = pd.DataFrame(
        {
            "text": row.text("transcript"),
            "context": agent_line(row.context()),
            "kind": row.name("kind") or "all",
            "label": read_label(row),
        }
        for row in rows
    )
    (found,) = find_detectors(detector or (), Run(run), Reading(recipe, prompt, tuple(answers), keep_punctuation))
    if isinstance(found, Fusion | SmartTurn):
        raise TracekitError(f"{found.name} needs recorded turns, and cases are text. Use `tracekit score`.")
    turns = [
        Trace(str(row.line), (Partial(0, row.text("transcript"), None),), "", context=row.context()) for row in rows
    ]
    track = found.track(Timeline(turns), ProbabilityCache(None))
    threshold = _threshold(found) if threshold is None else threshold
    frame["probability"] = np.maximum(track.at(np.arange(len(rows)), np.zeros(len(rows), np.int64)), 0)
    frame["correct"] = (frame["probability"] > threshold) == (frame["label"] == 1)
    frame.attrs["summary"] = {
        "detector": found.name,
        "threshold": threshold,
        **_figures(frame),
        "auc": auc(frame["probability"].to_numpy(), frame["label"].to_numpy() == 1),
        "kinds": {kind: _figures(part) for kind, part in frame.groupby("kind", sort=False)},
        "misses": frame[~frame["correct"]].drop(columns="correct").to_dict("records"),
    }
    return frame
