"""The `demo` command: run every step on the packaged sample."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tracekit
from tracekit import defaults
from tracekit.storage.run import ENTRY_KINDS, Run
from tracekit.util.files import PathLike, sample_folder

if TYPE_CHECKING:
    import pandas as pd


def demo(*, run: PathLike = defaults.RUN, on_step: Callable[[str, Any], None] | None = None) -> "pd.DataFrame":
    """Replay, label, train, score and report on the packaged sample of 40 synthetic turns.

    Args:
        run: The run folder to write.
        on_step: Called after each step with its name, such as "replay", and its summary.

    Returns:
        What `score` returns. Its `attrs["summary"]` also has the other four steps' summaries, under "steps".
    """
    Run(run).require_ours(*ENTRY_KINDS)
    steps: dict[str, Callable[[], pd.DataFrame]] = {
        "replay": lambda: tracekit.replay(sample_folder(), run=run),
        # Forty turns are too few to train on, so the packaged sentences make up more than the usual half of the rows.
        "label": lambda: tracekit.label(run=run, clean_share=0.85),
        "train": lambda: tracekit.train(run=run),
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
