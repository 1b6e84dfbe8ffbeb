"""The arguments and output of `tracekit tune`."""

from typing import Annotated

from typer import Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, present, show_checks
from tracekit.cli.policies import say_written, show_tuning


def _show(summary: Summary) -> None:
    show_checks(summary)
    show_tuning(summary)
    say_written(summary["detector"], summary["previous"])


@options.reads_checkpoints
def command(
    detector: options.Detector = None,
    run: options.RunFolder = defaults.RUN,
    output: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="The folder to write. Default: the detector's own folder if it has one, or detector in the run.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="The share of pauses that may be cut off, from 0 to 1. Default: what the detector was tuned for, "
            "or 0.05.",
        ),
    ] = None,
    asr_latency_ms: options.AsrLatency = None,
    poll_ms: options.Poll = None,
    model_ms: options.ModelTime = None,
    by: Annotated[
        str | None, Option(metavar="language", help="Give each language that has enough pauses its own policy.")
    ] = None,
    inputs: Annotated[str | None, Option(help="Keep only the models for this input: text or audio.")] = None,
    view: options.View = None,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
    **checkpoint: object,
) -> None:
    """Tune a detector's waits for your app, without training.

    It finds the quickest policy that stays within --budget under your app's delays, and saves the detector with it.

    \b
    Example:
      tracekit tune --budget 0.03 --asr-latency-ms 150
    """
    present(tracekit.tune(**options.api_arguments(locals())).attrs["summary"], as_json, _show)
