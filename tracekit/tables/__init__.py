"""Read users' tables: CSV, JSON, JSON Lines and Parquet."""

from tracekit.tables.columns import Columns, Named, name_columns, plain_name
from tracekit.tables.lines import JSON_SUFFIXES, TABLE_SUFFIXES, is_json, read_json, read_lines, table_suffix
from tracekit.tables.readers import parquet_records, read_rows, record_rows
from tracekit.tables.row import Row

__all__ = [
    "JSON_SUFFIXES",
    "TABLE_SUFFIXES",
    "Columns",
    "Named",
    "Row",
    "is_json",
    "name_columns",
    "parquet_records",
    "plain_name",
    "read_json",
    "read_lines",
    "read_rows",
    "record_rows",
    "table_suffix",
]
