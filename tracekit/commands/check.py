"""The `check` command: a detector on written sentences and cuts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tracekit import defaults
from tracekit.detectors.moment import Moment
from tracekit.detectors.registry import CheckpointFormat, DetectorSource, find_detectors
from tracekit.detectors.text import TextModel
from tracekit.errors import TracekitError, require_range
from tracekit.models.prompts import agent_line
from tracekit.scoring.auc import auc
from tracekit.storage.run import Run
from tracekit.tables import read_rows
from tracekit.tables.labels import read_label
from tracekit.text import normalize
from tracekit.training.examples import COLUMNS
from tracekit.training.row_metrics import EVEN_ODDS
from tracekit.util.files import PathLike, sample_folder

if TYPE_CHECKING:
    import pandas as pd


def _counts(cases: "pd.DataFrame") -> dict[str, Any]:
    return {"cases": len(cases), "correct": int(cases["correct"].sum())}


def check(
    cases: PathLike | None = None,
    detector: DetectorSource | None = None,
    *,
    run: PathLike = defaults.RUN,
    threshold: float | None = None,
    **checkpoint: Any,
) -> "pd.DataFrame":
    """Try a detector's text model on written cases.

    Args:
        cases: A table of `text` and `label`, and perhaps `context` and `kind`. The default is the packaged cases.
        detector: As for `score`. Of one with several members, the first that reads text is tried.
        run: The run whose detector is the default.
        threshold: The default is 0.5 for a trained model and 0.2 otherwise. A policy's threshold is made for timing
            pauses, not for sorting sentences.
        **checkpoint: `recipe`, `prompt`, `answers` and `keep_punctuation`, for a checkpoint made elsewhere.

    Returns:
        A row for each case, with its probability. `attrs["summary"]` has the counts and the misses.
    """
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
    (found,) = find_detectors(detector, Run(run).detector, CheckpointFormat(**checkpoint))
    if found.inputs == "audio":
        raise TracekitError(f"{found.name} needs recorded turns, and cases are text. Use `tracekit score`.")
    member = next(iter(found.members_for("text")), None)
    moments = [Moment(normalize(row.text("transcript")), row.text("transcript"), row.context()) for row in rows]
    has_words, probabilities = np.array([bool(moment.text) for moment in moments]), np.zeros(len(moments))
    if member and has_words.any():  # As in a live app, a text without words gets no answer.
        probabilities[has_words] = member.ask([moment for moment in moments if moment.text])
    if threshold is None:
        is_trained = isinstance(member, TextModel) and member.config.recipe != "zero-shot"
        threshold = EVEN_ODDS if is_trained else defaults.THRESHOLD
    frame["probability"] = probabilities
    frame["correct"] = (probabilities > threshold) == (frame["label"] == 1)
    frame.attrs["summary"] = {
        "detector": found.name,
        "threshold": threshold,
        **_counts(frame),
        "auc": auc(probabilities, frame["label"].to_numpy() == 1),
        "kinds": {kind: _counts(part) for kind, part in frame.groupby("kind", sort=False)},
        "misses": frame[~frame["correct"]].drop(columns="correct").to_dict("records"),
    }
    return frame
