from typing import Annotated

from typer import Argument, Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, percent, present, say, table


def say_policy(policy: Summary, budget: float | None) -> None:
    chosen = "the equal-cost threshold" if budget is None else f"chosen for {percent(budget)} of pauses cut off"
    fires = (
        f"fire above {policy['threshold']:.3g} after {policy['delay_ms']} ms of quiet"
        if policy["threshold"] < 1
        else "never fire"
    )
    say(f"Policy ({chosen}): {fires}; time out after {policy['timeout_ms']} ms.")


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
            f"Held-out rows, above {summary['row_threshold']:.3g}",
            ("split", "rows", "accuracy", "precision", "recall", "AUC"),
            rows,
        )
    say_policy(summary["policy"], summary["budget"])
    say(f"Wrote {summary['detector']}.")
    if summary["previous"]:
        say(f"The previous detector is now {summary['previous']}.")


def command(
    files: Annotated[
        list[str] | None, Argument(help="Labelled files made elsewhere. Default: the run's dataset.")
    ] = None,
    run: options.RunFolder = defaults.RUN,
    output: Annotated[
        str | None, Option(metavar="DIR", help="Where to write the detector. Default: detector in the run.")
    ] = None,
    recipe: Annotated[str, Option(help="yes-no, decision-tokens or eos.")] = "yes-no",
    method: Annotated[str | None, Option(help="lora, full or probe. Default: the recipe's.")] = None,
    base: Annotated[str, Option(help="Any causal language model.")] = defaults.LANGUAGE_MODEL,
    prompt: options.Prompt = None,
    answers: options.Answers = None,
    keep_punctuation: options.KeepPunctuation = False,
    epochs: Annotated[int | None, Option(help="Default: the recipe's.")] = None,
    learning_rate: Annotated[float | None, Option(help="Default: 5e-4 for LoRA, 2e-5 for full.")] = None,
    batch_size: Annotated[int | None, Option(help="Default: the recipe's.")] = None,
    budget: Annotated[float, Option(help="The share of pauses that the saved policy may cut off.")] = 0.05,
    seed: int = 0,
    as_json: options.AsJson = False,
) -> None:
    """Train a detector on the dataset, and choose its policy."""
    present(tracekit.train(**options.api_arguments(locals())).attrs["summary"], as_json, show_training)
