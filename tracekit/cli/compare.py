"""The arguments and output of `tracekit compare`."""

from typing import Annotated

from typer import Argument, Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, percent, present, say, show_checks, table
from tracekit.cli.show import STABILITY_DEFINITIONS, stability_figures
from tracekit.util.wording import counted


def _figures(side: Summary) -> dict[str, object]:
    figures: dict[str, object] = {"recognizer": side["recognizer"], "turns not in the other run": side["other_turns"]}
    for title, key in (("end of speech", "speech_end"), ("last partial", "last_partial")):
        lag = side["lag"][key]
        figures[f"equals the final at the {title}"] = lag and percent(lag["equal_share"])
        figures[f"lag at the {title}, median / 90%"] = lag and f"{lag['median']:g} / {lag['p90']:.3g}"
    return figures | stability_figures(side)


def _show(summary: Summary) -> None:
    say(
        f"{counted(summary['turns'], 'turn')}, {counted(summary['partials'], 'partial')}: "
        f"{percent(summary['same_words'], 1)} have the same words, "
        f"word error of B against A is {percent(summary['word_error'], 1)}, "
        f"{percent(summary['labels_differ'], 1)} of labels differ, "
        f"and {percent(summary['same_finals'])} of finals are the same."
    )
    show_checks(summary)
    a, b = _figures(summary["a"]), _figures(summary["b"])
    table(
        f"A: {summary['a']['run']}, B: {summary['b']['run']}", ("", "A", "B"), [(name, a[name], b[name]) for name in a]
    )
    say(STABILITY_DEFINITIONS, "dim")


def command(
    run_a: Annotated[str, Argument(help="The run folder to use as the reference.")],
    run_b: Annotated[str, Argument(help="The run folder to compare with it.")],
    within: Annotated[
        int, Option(help="A partial counts as finished if it is within this many words of its final.")
    ] = defaults.WITHIN,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
) -> None:
    """Compare the partials of two runs of one corpus.

    Use it to see what another recognizer, model or setting changes.

    \b
    Example:
      tracekit compare run-exact run-fast
    """
    present(tracekit.compare(**options.api_arguments(locals())).attrs["summary"], as_json, _show)
