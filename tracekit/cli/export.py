"""The arguments and output of `tracekit export`."""

from typing import Annotated

from typer import Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, present, say
from tracekit.cli.policies import show_tuning
from tracekit.util.wording import counted


def show_onnx(summary: Summary) -> None:
    drift = summary["drift"]
    if drift["texts"]:
        say(f"Drift from the original on {drift['texts']} texts: mean {drift['mean']:.2g}, largest {drift['max']:.2g}.")
    show_tuning(summary)
    say(f"Wrote {summary['path']} ({'int8' if summary['int8'] else 'float32'}).")


def _show_predictions(summary: Summary) -> None:
    silences, turns = counted(summary["spans"], "silence"), counted(summary["turns"], "turn")
    say(f"Wrote {summary['path']}: {silences} of {turns} ({summary['split']}).")


@options.reads_checkpoints
def command(
    onnx: Annotated[
        str | None, Option(metavar="DIR", help="Write the detector to this folder as ONNX, which runs without torch.")
    ] = None,
    int8: Annotated[
        bool, Option("--int8", help="With --onnx, quantize the language model to 8 bits, which is quicker and smaller.")
    ] = False,
    eot_bench: Annotated[
        str | None,
        Option(metavar="FILE", help="Write the detector's predictions to this Parquet file, for LiveKit's eot-bench."),
    ] = None,
    detector: options.Detector = None,
    run: options.RunFolder = defaults.RUN,
    split: options.Split = None,
    view: options.View = None,
    asr_latency_ms: options.AsrLatency = None,
    poll_ms: options.Poll = None,
    as_json: options.AsJson = False,
    **checkpoint: object,
) -> None:
    """Export a detector as ONNX, or write eot-bench predictions.

    Give either --onnx or --eot-bench. With --onnx, only --int8, --detector, --run and --json apply.

    \b
    Examples:
      tracekit export --onnx detector-onnx --int8
      tracekit export --eot-bench predictions.parquet
    """
    scoring = options.api_arguments(locals())
    for name in ("onnx", "int8", "eot_bench", "detector", "run"):
        scoring.pop(name, None)
    if onnx and not eot_bench and not any(scoring.values()):
        present(tracekit.export_onnx(onnx, detector, run=run, int8=int8).attrs["summary"], as_json, show_onnx)
    elif eot_bench and not onnx and not int8:
        present(
            tracekit.export_eot_bench(eot_bench, detector, run=run, **scoring).attrs["summary"],
            as_json,
            _show_predictions,
        )
    else:
        raise tracekit.TracekitError("Give either --onnx DIR (with --int8, --detector, --run) or --eot-bench FILE.")
