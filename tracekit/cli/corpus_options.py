"""Options of `replay` and `import` that say how a corpus is read."""

from typing import Annotated

from typer import Option

from tracekit.errors import TracekitError

ColumnNames = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="NAME=COLUMN",
        help="Tell tracekit which of your columns to read for NAME, as in text=utterance. Repeatable.",
    ),
]
SplitAtMs = Annotated[int | None, Option(help="Cut recordings into turns at silences of at least this length.")]
Channel = Annotated[
    int | None,
    Option(
        help="For calls with one side on each channel: the user's channel, counted from 0. Speech on the other "
        "channel ends a turn."
    ),
]
OneTurn = Annotated[
    bool, Option("--one-turn", help="Take each file as one turn, even if it sounds like a conversation.")
]


def parse_pairs(flag: str, pairs: list[str] | None) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE option, by name. `flag` names the option in errors."""
    for pair in pairs or ():
        if "=" not in pair[1:]:
            raise TracekitError(f"{flag} takes NAME=VALUE, with an equals sign.")
    return dict(pair.split("=", 1) for pair in pairs or ())
