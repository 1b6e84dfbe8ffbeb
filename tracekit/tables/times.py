"""Times in a table. A column's name says its unit, as in `start_ms`, `start_s` and `start_epoch_ms`."""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tracekit.errors import TracekitError
from tracekit.tables.columns import Columns
from tracekit.tables.row import Row
from tracekit.text import words

# The milliseconds in each unit. A clock time, such as 00:01:06.800, is unambiguous, so any time column may hold one.
UNITS = {"ms": 1, "s": 1000, "epoch_ms": 1, "epoch_s": 1000, "clock": None}
ABSOLUTE_UNITS = ("epoch_ms", "epoch_s", "clock")
_OTHER_SPELLINGS = {"s": ("sec", "seconds"), "epoch_ms": ("unix_ms",), "epoch_s": ("unix_s",)}
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
EARLIEST_EPOCH_MS = 10**11  # 1973. A smaller number is Unix time in seconds, or no Unix time.

# Nobody says anything in so short a time, so smaller numbers of "milliseconds" are seconds.
SHORTEST_UTTERANCE_MS = 60
SHORTEST_WORD_MS = 10


class Time(NamedTuple):
    """A time from a table, with the column that it was read from."""

    ms: float
    column: str
    is_clock: bool  # Unix time or clock form, whose zero need not be the start of the turn or recording.

    def since(self, origin: "Time | None") -> float:
        """Milliseconds from the start, given what the clock showed at the start."""
        return self.ms - origin.ms if origin and self.is_clock else self.ms


def time_columns(name: str, units: tuple[str, ...] = tuple(UNITS)) -> Columns:
    """The columns that may hold the time called `name`, one for each of `units`."""
    return {f"{name}_{unit}": tuple(f"{name}_{other}" for other in _OTHER_SPELLINGS.get(unit, ())) for unit in units}


@cache
def _units_by_column(name: str) -> dict[str, str]:
    return dict(zip(time_columns(name), UNITS, strict=True))


def _clock_ms(row: Row, column: str, value: str) -> float:
    if match := _CLOCK.fullmatch(value):
        return 1000 * (3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", ".")))
    if ":" in value:
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return 1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise row.error(f"{column} is {value[:40]!r}. Write a clock time as 00:01:06.800 or 2026-03-01T09:30:06.800.")


def read_time(row: Row, name: str) -> Time | None:
    """The time called `name`, from the first of its `time_columns` that the row fills."""
    for column, unit in _units_by_column(name).items():
        if column not in row.values or (value := row.filled(column)) is None:
            continue
        if (unit_ms := UNITS[unit]) is None or ":" in value:
            return Time(_clock_ms(row, column, value), column, True)
        time = Time((row.number(column) or 0) * unit_ms, column, unit in ABSOLUTE_UNITS)
        if time.is_clock and not EARLIEST_EPOCH_MS < time.ms < 1000 * EARLIEST_EPOCH_MS:
            raise row.error(f"{column} is {value}, which is no Unix time in that unit. {name_the_unit(name)}")
        if time.is_clock and "E+" in value:
            raise row.error(f"{column} is {value}: a spreadsheet has rounded it. Save it with all its digits.")
        return time
    return None


def name_the_unit(name: str) -> str:
    """Advice for an error about a time that may be in another unit than its column says."""
    return f"A column's name says its unit: {', '.join(time_columns(name))}."


class UnitCheck:
    """Detects seconds in a column that is named for milliseconds, since they make most utterances impossibly short."""

    def __init__(self) -> None:
        self._votes: Counter[tuple[Path, str]] = Counter()

    def add(self, path: Path, time: Time, length_ms: float, text: str) -> None:
        """Note that according to the column of `time`, saying `text` took `length_ms`."""
        if length_ms > 0 and not time.is_clock and time.column.endswith("_ms"):
            # Counting characters first spares most rows the cost of finding words.
            too_quick = length_ms <= SHORTEST_WORD_MS * len(text) and length_ms <= SHORTEST_WORD_MS * len(words(text))
            self._votes[path, time.column] += 1 if too_quick or length_ms <= SHORTEST_UTTERANCE_MS else -1

    def require_milliseconds(self) -> None:
        """Raise if at least half of the utterances of some file and column are impossibly short."""
        if not (doubtful := [key for key, votes in self._votes.items() if votes >= 0]):
            return
        path = doubtful[0][0]
        renamed = {column: column.removesuffix("_ms") + "_s" for place, column in doubtful if place == path}
        # The flag reaches a table's columns, and not the keys inside a cell, such as speech.end_ms.
        flags = " ".join(f"--column {new}={old}" for old, new in renamed.items() if "." not in old)
        raise TracekitError(
            f"{path}: the values of {' and '.join(renamed)} are too small for milliseconds, as if in seconds. "
            f"For seconds, use the name {' and '.join(renamed.values())}{flags and f', or pass {flags}'}."
        )
