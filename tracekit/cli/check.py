"""The arguments and output of `tracekit check`."""

from typing import Annotated

from typer import Argument, Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, percent, present, say, table


def _show(summary: Summary) -> None:
    if summary["misses"]:
        rows = [(miss["text"], miss["kind"], miss["label"], f"{miss['probability']:.3f}") for miss in summary["misses"]]
        table("Misses", ("text", "kind", "label", "probability"), rows, text_columns=2)
    kinds = [
        (kind, n["cases"], n["correct"], percent(n["correct"] / n["cases"])) for kind, n in summary["kinds"].items()
    ]
    table("By kind", ("kind", "cases", "correct", ""), kinds)
    auc = "" if summary["auc"] is None else f", AUC {summary['auc']:.3f}"
    share = percent(summary["correct"] / summary["cases"], 1)
    right = f"{summary['correct']} of {summary['cases']} right ({share})"
    say(f"{summary['detector']}: {right} at a threshold of {summary['threshold']:.3g}{auc}.", "bold")


@options.reads_checkpoints
def command(
    cases: Annotated[
        str | None,
        Argument(
            help="A table with the columns text, label (1 is finished) and optionally context. Default: the "
            "packaged cases."
        ),
    ] = None,
    detector: options.Detector = None,
    run: options.RunFolder = defaults.RUN,
    threshold: Annotated[
        float | None,
        Option(
            help="A text counts as finished above this probability. Default: 0.5 for a trained detector, and "
            "otherwise 0.2."
        ),
    ] = None,
    as_json: options.AsJson = False,
    **checkpoint: object,
) -> None:
    """Try a detector on finished and unfinished sentences.

    It asks the detector's text model about each case, and lists those that it gets wrong. It needs no recordings.
    """
    present(tracekit.check(**options.api_arguments(locals())).attrs["summary"], as_json, _show)
