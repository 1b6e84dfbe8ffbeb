"""The arguments and output of `tracekit score`."""

import gc
from functools import partial
from typing import Annotated

from typer import Exit, Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import present
from tracekit.cli.score_output import show_score


def _parse_waits(given: str | None) -> list[tuple[float, int]]:
    try:
        points = [point.split(":") for point in given.split(",")] if given else []
        return [(float(probability), int(wait_ms)) for probability, wait_ms in points]
    except ValueError:
        raise tracekit.TracekitError(f"--waits takes points such as 0.2:1500,0.9:300; not {given!r}.") from None


@options.reads_checkpoints
def command(
    detector: options.Detectors = None,
    run: options.RunFolder = defaults.RUN,
    current: Annotated[
        str | None,
        Option(
            metavar="SETUP",
            help="What your app does today, to compare with: a detector, and then any of threshold, delay_ms and "
            "timeout_ms. Example: timer,timeout_ms=800",
        ),
    ] = None,
    budget: Annotated[
        float, Option(metavar="SHARE", help="The share of pauses that a tuned policy may cut off, from 0 to 1.")
    ] = defaults.BUDGET,
    inputs: Annotated[
        str | None,
        Option(
            help="What your app gives the detector: text, audio or text,audio. Default: all that the detector can use."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(help="Also measure a policy that waits --delay-ms above this probability, and --timeout-ms otherwise."),
    ] = None,
    delay_ms: Annotated[
        int | None,
        Option(help=f"The shortest silence before the detector may end a turn. Default: {defaults.DELAY_MS}."),
    ] = None,
    timeout_ms: Annotated[
        int | None,
        Option(help=f"The silence that ends a turn whatever the detector says. Default: {defaults.TIMEOUT_MS}."),
    ] = None,
    waits: Annotated[
        str | None,
        Option(
            metavar="P:MS,...",
            help="Also measure a graded policy. For example, 0.2:1500,0.9:300 waits 1500 ms at a probability of "
            "0.2, and less as it rises, down to 300 ms at 0.9.",
        ),
    ] = None,
    split: options.Split = None,
    view: options.View = None,
    within: Annotated[
        int, Option(help="A detector fires on the right partial if that is within this many words of the final.")
    ] = defaults.WITHIN,
    asr_latency_ms: options.AsrLatency = None,
    poll_ms: options.Poll = None,
    model_ms: options.ModelTime = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Break the figures down by language, speaker, length or a column of the corpus."),
    ] = None,
    fail_above_cutoffs: Annotated[
        float | None, Option(metavar="SHARE", help="Exit with 1 if more than this share of pauses is cut off.")
    ] = None,
    fail_above_latency_ms: Annotated[
        float | None, Option(help="Exit with 1 if the mean wait is longer than this.")
    ] = None,
    cache: Annotated[bool, Option(help="Reuse the probabilities of earlier scores, and store new ones.")] = True,
    verbose: Annotated[
        bool, Option("--verbose", help="Also print the other budgets, percentiles, the AUC and every setting.")
    ] = False,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
    **checkpoint: object,
) -> None:
    """Measure a detector's latency and cut-offs.

    Latency, or mean wait, is the time from the end of speech until the turn is ended. A cut-off is a pause in which the
    turn is ended although the speaker goes on. A policy is the rule that turns the detector's probability into a wait.

    \b
    Examples:
      tracekit score --current timer,timeout_ms=800
      tracekit score --detector zero-shot --threshold 0.2
    """
    arguments = options.api_arguments(locals() | {"waits": _parse_waits(waits), "verbose": None})
    gc.set_threshold(100_000)  # Searching millions of partials for cycles, again and again, took an eighth of the time.
    summary = tracekit.score(**arguments).attrs["summary"]
    present(summary, as_json, partial(show_score, verbose=verbose, run=run))
    if summary["gate_failures"]:
        raise Exit(1)
