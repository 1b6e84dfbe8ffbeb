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
        str | None, Option(metavar="SETUP", help="Your present set-up, to compare with. Example: timer,timeout_ms=800")
    ] = None,
    budget: Annotated[
        float, Option(metavar="SHARE", help="Share of pauses that a tuned policy may cut off.")
    ] = defaults.BUDGET,
    inputs: Annotated[
        str | None, Option(help="text, audio or text,audio: what your app gives. Default: all that the detector uses.")
    ] = None,
    threshold: Annotated[float | None, Option(help="Measure a policy that fires above this probability.")] = None,
    delay_ms: Annotated[
        int | None, Option(help=f"Shortest silence before the detector may end a turn. Default: {defaults.DELAY_MS}.")
    ] = None,
    timeout_ms: Annotated[
        int | None, Option(help=f"Silence that ends a turn whatever the detector says. Default: {defaults.TIMEOUT_MS}.")
    ] = None,
    waits: Annotated[
        str | None, Option(metavar="P:MS,...", help="Measure a graded policy. Example: 0.2:1500,0.9:300")
    ] = None,
    split: options.Split = None,
    view: options.View = None,
    within: Annotated[int, Option(help="A fire is right within this many words of the final.")] = defaults.WITHIN,
    asr_latency_ms: options.AsrLatency = None,
    poll_ms: options.Poll = None,
    model_ms: options.ModelTime = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Slice by language, speaker, length or a corpus column.")
    ] = None,
    fail_above_cutoffs: Annotated[
        float | None, Option(metavar="SHARE", help="Exit with 1 if a larger share of pauses is cut off.")
    ] = None,
    fail_above_latency_ms: Annotated[float | None, Option(help="Exit with 1 if the mean latency is higher.")] = None,
    cache: Annotated[bool, Option(help="Reuse probabilities from earlier scores.")] = True,
    verbose: Annotated[bool, Option("--verbose", help="Add percentiles, the AUC and the signature.")] = False,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
    **checkpoint: object,
) -> None:
    """Measure how soon detectors end a turn, and how often they cut the speaker off."""
    arguments = options.api_arguments(locals() | {"waits": _parse_waits(waits), "verbose": None})
    gc.set_threshold(100_000)  # Searching millions of partials for cycles, again and again, took an eighth of the time.
    summary = tracekit.score(**arguments).attrs["summary"]
    present(summary, as_json, partial(show_score, verbose=verbose, run=run))
    if summary["gate_failures"]:
        raise Exit(1)
