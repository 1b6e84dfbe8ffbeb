"""Match a table's column names with the ones that tracekit expects, however they are spelled."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from tracekit.errors import TracekitError

Columns = Mapping[str, Sequence[str]]  # For each column, tracekit's name and its aliases.


class Named(tuple[str]):
    """In `Columns`, the name that the user gave for a column. The table must have it, and aliases are not tried.

    An empty one means that the table has no such column, even if its header has a matching name.
    """


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without case or separators, so that `Time ms`, `timeMs` and `time_ms` are equal."""
    return re.sub(r"[\W_]+", "", name).casefold()


def name_columns(columns: Columns, given: Mapping[str, str] | None) -> Columns:
    """`columns` with the user's own names, given as {"text": "utterance"}."""
    named = dict(columns)
    for role, name in (given or {}).items():
        if (ours := match_columns([role], columns)[0]) not in columns:
            raise TracekitError(f"--column takes NAME=COLUMN, with NAME among {', '.join(columns)}; not {role!r}.")
        named[ours] = Named([name] if name else [])
    return named


def match_columns(found: Sequence[str], columns: Columns) -> list[str]:
    """The names of a header, with each known one replaced by tracekit's name. Of two aliases, the earlier is used."""
    names, plain = [name.strip() for name in found], [plain_name(name) for name in found]
    for ours, others in sorted(columns.items(), key=lambda column: not isinstance(column[1], Named)):
        names = [name if name != ours else "" for name in names]
        match = next((name for name in map(plain_name, _spellings(ours, others)) if name in plain), None)
        if match is not None:
            index = plain.index(match)
            names[index], plain[index] = ours, ""
    return names


def _spellings(ours: str, others: Sequence[str]) -> Sequence[str]:
    return others if isinstance(others, Named) else (ours, *others)


def spelled_out(columns: Columns, required: Sequence[str]) -> str:
    """The required columns and their main aliases, for an error message."""

    def spellings(names: list[str]) -> list[str]:
        shown = 3 if len(names) == 1 else 1
        return [spelling for name in names for spelling in _spellings(name, columns[name])[:shown]]

    return ", ".join(" or ".join(spellings(names.split("|"))) for names in required)


def missing_columns(found: Sequence[str], required: Sequence[str]) -> list[str]:
    """The required columns that are not in `found`. An entry such as "a|b" needs either one."""
    return [names for names in required if not any(name in found for name in names.split("|"))]


def named_columns(columns: Columns) -> list[str]:
    """The columns for which the user gave a name."""
    return [name for name, others in columns.items() if isinstance(others, Named) and others]
