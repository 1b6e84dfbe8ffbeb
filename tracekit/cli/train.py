"""The arguments and output of `tracekit train`."""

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
        for line in STARTER_ADVICE.splitlines():
            say(line)


def command(
    files: Annotated[
        list[str] | None,
        Argument(
            help="Your own labelled rows, with the columns transcript and label. Default: the dataset that "
            "`tracekit label` wrote."
        ),
    ] = None,
    run: options.RunFolder = defaults.RUN,
    output: Annotated[
        str | None, Option(metavar="DIR", help="The folder to write. Default: detector in the run.")
    ] = None,
    inputs: Annotated[
        str | None,
        Option(help="Which models to train: text, audio or text,audio. Default: all that the run has enough data for."),
    ] = None,
    clean: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="A file of complete turns for a starter detector to learn from. It is only for a run without "
            "traces. Repeatable.",
        ),
    ] = None,
    budget: Annotated[
        float, Option(metavar="SHARE", help="The share of pauses that the detector may cut off, from 0 to 1.")
    ] = defaults.BUDGET,
    asr_latency_ms: options.AsrLatency = None,
    poll_ms: options.Poll = None,
    model_ms: options.ModelTime = None,
    encoder: Annotated[
        str, Option(help="The Whisper model whose encoder the audio model is built on.")
    ] = defaults.SPEECH_ENCODER,
    recipe: Annotated[str, Option(help="How the text model is asked: yes-no, decision-tokens or eos.")] = "yes-no",
    method: Annotated[
        str | None,
        Option(
            help="How the text model is trained: lora, full or probe. Default: full for decision-tokens, and "
            "otherwise lora."
        ),
    ] = None,
    base: Annotated[
        str, Option(help="The language model to start from: a folder or a Hugging Face repository.")
    ] = defaults.LANGUAGE_MODEL,
    prompt: options.Prompt = None,
    answers: options.Answers = None,
    keep_punctuation: options.KeepPunctuation = False,
    epochs: Annotated[
        int | None,
        Option(
            help="How often to go through the rows. Default: 2, or 3 for decision-tokens, but at most 22,400 rows "
            "in all."
        ),
    ] = None,
    learning_rate: Annotated[
        float | None, Option(help="The peak learning rate. Default: 7e-4 for lora, and 2e-5 for full.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="The rows in one step. Default: 32, or 64 for eos.")] = None,
    seed: Annotated[int, Option(help="Random seed for the first weights and the order of the rows.")] = 0,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a detector on the run's text and audio.

    Run `tracekit label` first, unless you give --inputs audio. If the run has no traces, this trains a starter detector
    on packaged English text. The previous detector is kept as detector-1, detector-2 and so on.

    \b
    Examples:
      tracekit train
      tracekit train --inputs audio
    """
    present(tracekit.train(**options.api_arguments(locals())).attrs["summary"], as_json, show_training)
