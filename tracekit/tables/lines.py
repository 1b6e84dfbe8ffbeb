"""Read a text file as lines, or a JSON file as values. Either may be gzipped."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracekit.defaults import MAX_LINE_CHARS
from tracekit.errors import TracekitError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *JSON_SUFFIXES)
_SPACE = re.compile(r"\s*")


def table_suffix(path: Path) -> str:
    """A file's extension in lower case and without `.gz`: `.jsonl` for `CUTS.JSONL` and `cuts.jsonl.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, with their line ends."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARS:
                    raise TracekitError(f"{path}, line {number}: over {MAX_LINE_CHARS:,} characters long.")
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise TracekitError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise TracekitError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def parse_json(text: str, path: Path, line: int) -> Any:
    """Parse `text`, which begins on that line of that file. An error names the line of the fault."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1 if "\n" in text.rstrip() else 0
        raise TracekitError(f"{path}, line {line}: not valid JSON ({getattr(error, 'msg', error)}).") from None


def _indented_objects(text: str, path: Path, line: int) -> Iterator[tuple[int, Any]]:
    decoder, start = json.JSONDecoder(), 0
    while (first := _SPACE.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, first)
        except (ValueError, RecursionError):
            parse_json(text[start:], path, line)  # Raises, and names the line.
        yield line + text.count("\n", start, first), value
        line, start = line + text.count("\n", start, end), end


def _is_torn(line: str) -> bool:
    """Whether a writer stopped partway through this line."""
    if line.endswith(("\n", "\r")):
        return False
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return line.startswith("{")
    return False


def read_json(path: Path, may_be_torn: bool = False) -> Iterator[tuple[int, Any]]:
    """Each value of a JSON Lines file with its line, or of a JSON array with its position.

    With `may_be_torn`, a last line that was only partly written is left out.
    """
    lines = enumerate(read_lines(path), 1)
    for number, line in lines:
        if may_be_torn and _is_torn(line):
            return
        if line.lstrip().startswith("["):
            yield from enumerate(parse_json(line + "".join(rest for _, rest in lines), path, number), 1)
        elif line.strip() == "{":
            yield from _indented_objects(line + "".join(rest for _, rest in lines), path, number)
        elif line.strip():
            yield number, parse_json(line, path, number)


def is_json(path: Path) -> bool:
    """Whether a file holds JSON, judged by its extension or, if that is unknown, by its first character."""
    if (suffix := table_suffix(path)) in TABLE_SUFFIXES:
        return suffix in JSON_SUFFIXES
    return next((line.strip() for line in read_lines(path) if line.strip()), "").startswith(("{", "["))
