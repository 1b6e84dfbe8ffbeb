"""Tables and JSON on stdout. Users' text is printed as text: never as markup or terminal codes."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tracekit.util.wording import counted

Summary = Mapping[str, Any]
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(value: object) -> str:
    return _CONTROL.sub(" ", str(value))


def say(line: str = "", style: str | None = None) -> None:
    from rich.console import Console
    from rich.text import Text

    Console().print(Text(printable(line), style or ""), soft_wrap=True)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` are text and whose others are figures. None shows as a dash."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(columns):
        grid.add_column(Text(name), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text("-" if cell is None else printable(cell)) for cell in row))
    say(title, "bold")
    console = Console()
    (console if console.is_terminal else Console(width=max(console.width, 120))).print(grid)


def percent(share: float | None, digits: int = 0) -> str | None:
    return None if share is None else f"{share:.{digits}%}"


def present(summary: Summary, as_json: bool, show: Callable[[Summary], None]) -> None:
    if as_json:
        print(json.dumps(summary, allow_nan=False))
    else:
        show(summary)


def show_checks(summary: Summary) -> None:
    """Say how many turns were set aside or repaired, if any were."""
    from tracekit.trust import describe_checks

    if sentences := describe_checks(summary):
        say(" ".join(sentences), "yellow")


def show_lag(summary: Summary) -> None:
    say(
        f"{counted(summary['turns'], 'turn')} ({summary['no_speech']} without speech, {summary['empty_finals']} with "
        f"an empty final), {counted(summary['partials'], 'partial')}, {counted(summary['cap_hits'], 'decode')} ended "
        "by the token cap."
    )
    show_checks(summary)
    moments = {"at the end of speech": "speech_end", "at the last partial": "last_partial"}
    rows = [
        (title, lag["turns"], percent(lag["equal_share"]), f"{lag['median']:g}", f"{lag['p90']:.3g}",
         f"{lag['mean_missing']:.2f}", f"{lag['mean_revised']:.2f}")
        for title, key in moments.items()
        if (lag := summary["lag"][key])
    ]  # fmt: skip
    if rows:
        columns = ("", "turns", "equals\nfinal", "median", "90th\npercentile", "mean\nmissing", "mean\nrevised")
        table("Lag: words from the newest partial to the final", columns, rows)
