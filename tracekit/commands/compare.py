"""The `compare` command."""

from typing import TYPE_CHECKING

from tracekit import defaults
from tracekit.labelling.partials import LabelRule
from tracekit.scoring.run_comparison import compare_runs
from tracekit.storage.run import Run, result_frame
from tracekit.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd


def compare(
    run_a: PathLike, run_b: PathLike, *, within: int = defaults.WITHIN, keep_untrusted: bool = False
) -> "pd.DataFrame":
    """Measure how the partials of two runs of one corpus differ.

    Args:
        run_a: The folder of the run that is the reference for the word error.
        run_b: The folder of the other run.
        within: A partial within this many words of its final is labelled complete.
        keep_untrusted: Take every turn as it was recorded: set none aside, and leave blips in the speech.

    Returns:
        A row of counts for each turn that both runs hold. `attrs["summary"]` is a `Comparison`.
    """
    first, second = (Run(run, keep_untrusted=keep_untrusted) for run in (run_a, run_b))
    return result_frame(*compare_runs(first, second, LabelRule(within)))
