"""One record of a table, and its values as text, numbers, flags or messages."""

import math
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracekit.defaults import MAX_TEXT_CHARS
from tracekit.errors import TracekitError
from tracekit.tables.columns import Columns
from tracekit.tables.lines import parse_json
from tracekit.traces import Message, message_text

FLAGS = dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), True) | dict.fromkeys(
    ("false", "0", "0.0", "no", "n", "f"), False
)
_MISSING = frozenset(("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"))
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1.250 and 1,250 may be 1.25 or 1250, depending on the locale.


@dataclass(slots=True)
class Row:
    """One record, with getters whose errors name the file, the line and the column."""

    path: Path
    line: int
    values: dict[str, Any]
    any_locale: bool = False  # True if the file's separator is not a comma, so numbers may have decimal commas.

    def error(self, problem: str) -> TracekitError:
        """An error that names this row's file and line."""
        return TracekitError(f"{self.path}, line {self.line}: {problem}")

    def text(self, column: str) -> str:
        """The value as text with its spaces, or "" if there is none."""
        value = self.values.get(column)
        if not isinstance(value, str):
            if isinstance(value, list | dict):
                raise self.error(f"{column} must be text, not a {type(value).__name__}.")
            return "" if value is None or value != value else str(value)
        if len(value) > MAX_TEXT_CHARS:
            raise self.error(f"{column} has {len(value):,} characters; the limit is {MAX_TEXT_CHARS:,}.")
        return value if value.isascii() else value.encode(errors="replace").decode()  # Replaces lone surrogates.

    def name(self, column: str) -> str | None:
        """The value without surrounding spaces, or None if it is empty."""
        return self.text(column).strip() or None

    def filled(self, column: str) -> str | None:
        """The value, unless it is empty or what R, pandas, SQL or a spreadsheet writes for a missing one."""
        return None if (value := self.name(column)) in _MISSING else value

    def label(self, column: str) -> str | None:
        """Like `name`, but in NFC, so that two spellings of an accent compare as equal."""
        return (name := self.name(column)) and unicodedata.normalize("NFC", name)

    def number(self, column: str) -> float | None:
        """The value as a finite number, or None if it is missing."""
        if (value := self.filled(column)) is None:
            return None
        if self.any_locale and not _GROUPED.fullmatch(value):
            value = value.replace(",", ".")
        elif self.any_locale and column.endswith("_ms"):
            raise self.error(f"{column} is {value}, which may be in thousands. Write whole digits only.")
        try:
            if math.isfinite(number := float(value)):
                return number
        except ValueError:
            pass
        raise self.error(f"{column} is {value[:40]!r}. Write a plain number, such as 1200 or 1.5.")

    def flag(self, column: str) -> bool | None:
        """The value as True or False, or None if it is missing."""
        if (value := self.filled(column)) is None:
            return None
        if (flag := FLAGS.get(value.lower())) is None:
            raise self.error(f"{column} is {value[:40]!r}. Write true or false, or 1 or 0.")
        return flag

    def items(self, column: str) -> list[Any] | None:
        """A list, which a CSV file holds as JSON."""
        value = self.values.get(column)
        if isinstance(value, list):
            return value
        if (text := self.filled(column)) is None:
            return None
        if not text.startswith("["):
            raise self.error(f"{column} is {text[:40]!r}. Write a JSON list.")
        return parse_json(text, self.path, self.line)

    def others(self, columns: Columns) -> dict[str, str]:
        """The text and number values of the columns that are not in `columns`."""
        return {
            name: text
            for name, value in self.values.items()
            if name and name not in columns and isinstance(value, str | int | float)
            if (text := self.name(name))
        }

    def context(self, column: str = "context") -> tuple[Message, ...]:
        """Earlier messages: a list of {role, content}, that list as JSON, or the agent's line as text."""
        if not isinstance(self.values.get(column), list):
            if not (line := self.filled(column)):
                return ()
            if not re.match(r"\[\s*[{\]]", line):
                return (Message("assistant", line),)
        try:
            return tuple(Message(str(item["role"]), message_text(item["content"])) for item in self.items(column) or ())
        except (KeyError, TypeError):
            raise self.error(f"{column} must be text or a list of {{role, content}}.") from None
