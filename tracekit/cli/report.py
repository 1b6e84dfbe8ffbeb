"""The arguments and output of `tracekit report`."""

from typing import Annotated

from typer import Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, present, say
from tracekit.util.wording import counted


def show_report(summary: Summary) -> None:
    sound = f"the recordings of {summary['recordings']}" if summary["recordings"] else "no recordings"
    size = f"{summary['bytes'] / 1e6:.1f} MB"
    say(f"Wrote {summary['path']} ({size}). It holds {counted(summary['turns'], 'turn')} and {sound}.")


def command(
    run: options.RunFolder = defaults.RUN,
    audio: Annotated[bool, Option(help="Embed the recordings in the page, so that you can play them.")] = True,
    audio_turns: Annotated[
        int | None, Option(metavar="N", help="Embed at most N recordings, starting with the worst turns. Default: 200.")
    ] = None,
    output: Annotated[
        str | None, Option(metavar="FILE", help="The HTML file to write. Default: report.html in the run.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the last score as an HTML page, with audio.

    The page says which detector to use, and lets you hear where it cuts people off. It is one file that works offline.
    """
    present(tracekit.report(**options.api_arguments(locals())).attrs["summary"], as_json, show_report)
