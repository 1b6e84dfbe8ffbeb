"""The arguments and output of `tracekit listen`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import tracekit
from tracekit import defaults
from tracekit.cli.options import AsJson, RunFolder, api_arguments
from tracekit.cli.output import present, printable, say
from tracekit.cli.replay import parse_options

if TYPE_CHECKING:
    from tracekit.commands.listen import Heard

METER = 20


def _status(heard: "Heard") -> Any:
    from rich.text import Text

    probability = heard.decision.probability
    filled = round(METER * (probability or 0))
    return Text.assemble(
        f"{heard.time_ms / 1000:6.1f} s ",
        ("speaking ", "green") if heard.speaking else ("quiet    ", "dim"),
        ("█" * filled + "░" * (METER - filled), "cyan"),
        "      " if probability is None else f" {probability:.2f} ",
        printable(heard.text[-400:]),
    )


def command(
    audio: Annotated[str, Argument(help="A recording, or - to read mono 16-bit PCM from standard input.")],
    detector: Annotated[
        str | None, Option(metavar="DIR", help="The detector's folder. Default: the run's detector.")
    ] = None,
    run: RunFolder = defaults.RUN,
    recognizer: Annotated[
        str | None,
        Option(
            help="A recognizer that `tracekit replay --help` lists. Default: the one that the detector was trained on."
        ),
    ] = None,
    model: Annotated[
        str | None, Option(help="The Whisper model. Default: the one that the detector was trained on.")
    ] = None,
    language: Annotated[
        str | None,
        Option(
            help="A language code or name, such as en. Default: as in the replay that the detector was trained on, "
            "or detected."
        ),
    ] = None,
    options: Annotated[
        list[str] | None,
        Option("--option", metavar="NAME=VALUE", help="A setting for a recognizer other than Whisper. Repeatable."),
    ] = None,
    rate: Annotated[int, Option(help="The sample rate of standard input, in Hz.")] = 16_000,
    realtime: Annotated[
        bool, Option(help="Read a file at real-time pace. --no-realtime reads it as fast as possible.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Watch a detector end turns in live audio.

    It runs a recognizer and the detector together, as an app would, and shows the words, the probability and each end
    of a turn.

    \b
    Example:
      tracekit listen call.wav
    """
    listening = tracekit.listen(**api_arguments(locals() | {"options": parse_options(options)}))
    from rich.console import Console
    from rich.live import Live

    turns = []
    with Live(
        console=Console(stderr=True), transient=True, refresh_per_second=15, redirect_stdout=sys.stdout.isatty()
    ) as live:
        for heard in listening:
            live.update(_status(heard))
            if (decision := heard.decision).ended:
                turns.append(
                    {
                        "time_ms": heard.time_ms,
                        "text": heard.text,
                        "reason": decision.reason,
                        "probability": decision.probability,
                    }
                )
                if not as_json:
                    say(f"{heard.time_ms / 1000:6.1f} s ended by {decision.reason}: {heard.text}")
    present({"turns": turns}, as_json, lambda _: say(f"Turns: {len(turns)}."))
