"""Read the rows of a CSV file with any separator, a JSON Lines file, a JSON array or a Parquet file."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tracekit.defaults import MAX_LINE_CHARS
from tracekit.errors import TracekitError, one_line
from tracekit.tables.columns import Columns, match_columns, missing_columns, named_columns, plain_name, spelled_out
from tracekit.tables.lines import is_json, read_json, read_lines, table_suffix
from tracekit.tables.row import Row

HEADER_SEARCH_LINES = 30
_QUOTED_QUOTES = re.compile(r'"[^"]*+(?:""[^"]*+)++"')  # A quoted cell with doubled quotes inside.
csv.field_size_limit(MAX_LINE_CHARS)


def read_rows(path: Path, columns: Columns, required: Sequence[str], quoted: bool = True) -> Iterator[Row]:
    """The rows of a table, without the empty ones.

    Args:
        path: The table. Its extension gives the format.
        columns: The known columns and their aliases. Other columns keep their own names.
        required: The columns that the table must have. "start_ms|start" means either one.
        quoted: False for a tab-separated format in which a quote is an ordinary character.
    """
    if table_suffix(path) == ".parquet":
        return record_rows(path, parquet_records(path), columns, required)
    if is_json(path):
        return record_rows(path, read_json(path), columns, required)
    return _csv_rows(path, columns, required, quoted)


def parquet_records(path: Path, columns: Sequence[str] | None = None) -> Iterator[tuple[int, Any]]:
    """Each record of a Parquet file with its position, counted from 1."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        batches = pq.ParquetFile(path).iter_batches(batch_size=4096, columns=columns)
        yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
    except (OSError, pa.ArrowException) as error:
        raise TracekitError(f"Cannot read {path} as Parquet ({one_line(error)}).") from None


def record_rows(
    path: Path, records: Iterator[tuple[int, Any]], columns: Columns, required: Sequence[str]
) -> Iterator[Row]:
    """Rows from numbered records that are already parsed. The other arguments are those of `read_rows`."""

    @lru_cache(maxsize=256)
    def match(keys: tuple[str, ...]) -> tuple[list[str], list[str]]:
        names = match_columns(keys, columns)
        return names, missing_columns(names, required)

    unseen = named_columns(columns)
    for line, record in records:
        if not isinstance(record, dict):
            raise Row(path, line, {}).error(f"expected an object with {spelled_out(columns, required)}.")
        names, missing = match(tuple(record))
        row = Row(path, line, dict(zip(names, record.values(), strict=True)))
        if missing:
            if not record:
                continue
            raise row.error(f"no {spelled_out(columns, missing)}. It has {', '.join(record)[:200]}.")
        unseen = unseen and [name for name in unseen if name not in row.values]
        yield row
    if unseen:
        raise TracekitError(f"{path} has no column {spelled_out(columns, unseen)}.")


def _find_header(path: Path, columns: Columns, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Find the first line that has the required columns, and return its number, its separator and its names."""
    head = list(islice(read_lines(path), HEADER_SEARCH_LINES))
    for index, line in enumerate(head):
        for separator in sorted("\t,;|" if table_suffix(path) == ".tsv" else ",;\t|", key=lambda s: -line.count(s)):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = match_columns(cells, columns)
            if not missing_columns(names, required):
                plain = [plain_name(cell) for cell in cells]
                if twice := [n for n, p in zip(names, plain, strict=True) if n in columns and plain.count(p) > 1]:
                    raise Row(path, index + 1, {}).error(f"two columns are named {twice[0]}. Keep one.")
                return index + 1, separator, names
    first = next((line.strip()[:120] for line in head if line.strip()), None)
    found = f"It starts with {first!r}." if first else "It is empty."
    raise TracekitError(f"{path} has no header with the columns {spelled_out(columns, required)}. {found}")


def _without_added_quotes(cells: list[str], width: int, place: Row) -> list[str]:
    """Undo the quoting that a spreadsheet or pandas adds on saving a table in which quotes were plain characters."""
    if 0 < len(cells) < width and cells[-1].startswith('"') and cells[-1].count('"') % 2:
        raise place.error("a quoted cell goes on in the next line. Remove the line break from it.")
    return [cell[1:-1].replace('""', '"') if _QUOTED_QUOTES.fullmatch(cell) else cell for cell in cells]


def _csv_rows(path: Path, columns: Columns, required: Sequence[str], quoted: bool) -> Iterator[Row]:
    header_line, separator, names = _find_header(
        path, columns, list(dict.fromkeys([*required, *named_columns(columns)]))
    )
    lines = islice(read_lines(path), header_line - 1, None)
    header = next(lines)
    reads_quotes = quoted or separator != "\t" or '"' in header
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=f"{separator} " in header,
        quoting=csv.QUOTE_MINIMAL if reads_quotes else csv.QUOTE_NONE,
        strict=True,  # A quote that never closes would swallow the rows after it.
    )
    header_cells = next(csv.reader([header], reader.dialect, strict=False))
    line = header_line + 1
    try:
        for cells in reader:
            if not reads_quotes:
                cells = _without_added_quotes(cells, len(names), Row(path, line, {}))
            row = Row(path, line, dict(zip(names, cells, strict=False)), separator != ",")
            line = header_line + reader.line_num + 1
            if len(cells) > len(names) and any(cell.strip() for cell in cells[len(names) :]):
                raise row.error(
                    f"{len(cells)} cells under a header of {len(names)}. Quote text that holds {separator!r}."
                )
            if cells != header_cells and any(cell.strip() for cell in cells):
                yield row
    except csv.Error as error:
        raise Row(path, line, {}).error(f'{error}. Inside quotes, write a quote as "".') from None
