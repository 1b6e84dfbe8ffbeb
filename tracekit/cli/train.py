from typing import Annotated

from typer import Argument, Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, percent, present, say, show_checks, table
from tracekit.cli.policies import say_written, show_tuning

STARTER_ADVICE = """\
This is a start: the detector has read only written text, and its waits are cautious guesses. To improve it:
  1. Add `tracekit.Recorder` to your agent and run `tracekit import FOLDER`, or `tracekit replay` your recordings.
  2. Run `tracekit tune` to fit the waits to your speakers, or `label` and `train` to learn from them."""


def show_training(summary: Summary) -> None:
    rows = [
        (
            split,
            row["rows"],
            *(percent(row[key], 1) for key in ("accuracy", "precision", "recall")),
            row["auc"] and f"{row['auc']:.3f}",
        )
        for split, row in summary["held_out"].items()
        if row
    ]
    if rows:
        table(
            f"The text model on held-out rows, at a threshold of {summary['row_threshold']:.3g}",
            ("split", "rows", "accuracy", "precision", "recall", "AUC"),
            rows,
        )
    show_checks(summary)
    show_tuning(summary)
    say_written(summary["detector"], summary["previous"])
    if summary["starter"]:
        say(STARTER_ADVICE)


def command(
    files: Annotated[
        list[str] | None, Argument(help="Labelled files made elsewhere. Default: the run's dataset.")
    ] = None,
    run: options.RunFolder = defaults.RUN,
    output: Annotated[
        str | None, Option(metavar="DIR", help="Where to write the detector. Default: detector in the run.")
    ] = None,
    inputs: Annotated[
        str | None, Option(help="text, audio or text,audio. Default: all that the run has enough data for.")
    ] = None,
    clean: Annotated[
        list[str] | None, Option(metavar="FILE", help="Complete turns to learn from when there are no traces yet.")
    ] = None,
    budget: Annotated[
        float, Option(metavar="SHARE", help="Share of pauses that the policy may cut off.")
    ] = defaults.BUDGET,
    asr_latency_ms: options.AsrLatency = None,
    poll_ms: options.Poll = None,
    model_ms: options.ModelTime = None,
    encoder: Annotated[
        str, Option(help="The Whisper model that the audio model listens through.")
    ] = defaults.SPEECH_ENCODER,
    recipe: Annotated[str, Option(help="yes-no, decision-tokens or eos.")] = "yes-no",
    method: Annotated[str | None, Option(help="lora, full or probe. Default: the recipe's.")] = None,
    base: Annotated[str, Option(help="Any causal language model.")] = defaults.LANGUAGE_MODEL,
    prompt: options.Prompt = None,
    answers: options.Answers = None,
    keep_punctuation: options.KeepPunctuation = False,
    epochs: Annotated[int | None, Option(help="Default: the recipe's, but at most 22,400 rows in all.")] = None,
    learning_rate: Annotated[float | None, Option(help="Default: 7e-4 for LoRA, 2e-5 for full.")] = None,
    batch_size: Annotated[int | None, Option(help="Default: the recipe's.")] = None,
    seed: int = 0,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a detector that reads and listens, and tune its policy. With no traces, train a starter from text."""
    present(tracekit.train(**options.api_arguments(locals())).attrs["summary"], as_json, show_training)
