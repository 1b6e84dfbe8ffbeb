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
        Option(metavar="DIR", help="Where to write. Default: the detector's folder, else the run's detector."),
    ] = None,
    budget: Annotated[
        float | None,
        Option(metavar="SHARE", help="Share of pauses that may be cut off. Default: the detector's, or 0.05."),
    ] = None,
    asr_latency_ms: options.AsrLatency = None,
    poll_ms: options.Poll = None,
    model_ms: options.ModelTime = None,
    by: Annotated[str | None, Option(metavar="language", help="Give each language a policy of its own.")] = None,
    inputs: Annotated[str | None, Option(help="text or audio: keep only the models for that input.")] = None,
    view: options.View = None,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
    **checkpoint: object,
) -> None:
    """Fit a detector's combiner and policy again, without training, and save it."""
    present(tracekit.tune(**options.api_arguments(locals())).attrs["summary"], as_json, _show)
