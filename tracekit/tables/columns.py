"""Which of a table's columns are ours, however its author spelled them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from tracekit.errors import TracekitError

Columns = Mapping[str, Sequence[str]]  # Our name for each column, and the other names that it goes by.


class Named(tuple[str]):
    """In `Columns`, the one name that the user gave for a column. It must be there, and no other will do.

    Empty, it says that the table has no such column, whatever its header suggests.
    """


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Time ms`, `timeMs` and `time_ms` are one column."""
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
    """The names in a header, with ours in place of those that we know. An earlier alias wins."""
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
    def spellings(names: list[str]) -> list[str]:
        shown = 3 if len(names) == 1 else 1
        return [spelling for name in names for spelling in _spellings(name, columns[name])[:shown]]

    return ", ".join(" or ".join(spellings(names.split("|"))) for names in required)


def missing_columns(found: Sequence[str], required: Sequence[str]) -> list[str]:
    return [names for names in required if not any(name in found for name in names.split("|"))]


def named_columns(columns: Columns) -> list[str]:
    return [name for name, others in columns.items() if isinstance(others, Named) and others]
