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
    audio: Annotated[str, Argument(help="A recording, or - for mono 16-bit PCM on standard input.")],
    detector: Annotated[str | None, Option(metavar="DIR", help="Default: the run's own.")] = None,
    run: RunFolder = defaults.RUN,
    recognizer: Annotated[str | None, Option(help="Default: the one that the detector was trained on.")] = None,
    model: Annotated[str | None, Option(help="The Whisper model.")] = None,
    language: str | None = None,
    options: Annotated[list[str] | None, Option("--option", metavar="NAME=VALUE", help="As for replay.")] = None,
    rate: Annotated[int, Option(help="The sample rate of standard input.")] = 16_000,
    realtime: Annotated[bool, Option(help="Take a file at its own pace.")] = True,
    as_json: AsJson = False,
) -> None:
    """Run a recognizer and the Endpointer on live sound, and show each turn end."""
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
