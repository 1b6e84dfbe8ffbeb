"""The `demo` command: run every step on the packaged sample."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tracekit
from tracekit import defaults
from tracekit.storage.run import ENTRY_KINDS, Run
from tracekit.util.files import PathLike, require_replaceable, sample_folder

if TYPE_CHECKING:
    import pandas as pd


def demo(*, run: PathLike = defaults.RUN, on_step: Callable[[str, Any], None] | None = None) -> "pd.DataFrame":
    """Replay, label, train, export, score and report on the packaged sample of synthetic turns.

    Args:
        run: The run folder to write.
        on_step: Called after each step with its name, such as "replay", and its summary.

    Returns:
        What `score` returns. Its `attrs["summary"]` also has the other steps' summaries, under "steps".
    """
    Run(run).require_ours(*ENTRY_KINDS)
    require_replaceable(exported := Path(run, "detector-onnx"), "onnx")
    steps: dict[str, Callable[[], pd.DataFrame]] = {
        "replay": lambda: tracekit.replay(sample_folder(), run=run, recognizer="whisper-fast"),
        "label": lambda: tracekit.label(run=run),
        "train": lambda: tracekit.train(run=run),
        "export": lambda: tracekit.export_onnx(exported, run=run, int8=True),
        "score": lambda: tracekit.score(run=run),
        "report": lambda: tracekit.report(run=run),
    }
    results = {}
    for name, step in steps.items():
        results[name] = step()
        if on_step:
            on_step(name, results[name].attrs["summary"])
    frame = results["score"].copy()
    frame.attrs["summary"] = results["score"].attrs["summary"] | {
        "steps": {n: r.attrs["summary"] for n, r in results.items() if n != "score"}
    }
    return frame
