"""The words by which a table says whether a text is a complete turn."""

from tracekit.tables.row import FLAGS, Row

COMPLETE = ("complete", "completed", "finished", "done", "end", "eot", "eou", "positive")
INCOMPLETE = ("incomplete", "unfinished", "partial", "hold", "wait", "continue", "negative")
_LABELS = FLAGS | dict.fromkeys(COMPLETE, True) | dict.fromkeys(INCOMPLETE, False)


def read_label(row: Row, default: int | None = None) -> int:
    """1 if the row's `label` column says that its text is a complete turn, and 0 if it says that it is not.

    Args:
        row: A row whose label is one of the words above, true or false, or 1 or 0. Any other value is an error.
        default: The result for an empty label. Without a default, an empty label is an error.
    """
    if (value := row.filled("label")) is None:
        if default is None:
            raise row.error("label is empty. Write 1 for finished and 0 for unfinished.")
        return default
    if value.lower() not in _LABELS:
        raise row.error(
            f"label is {row.text('label')[:40]!r}. Write complete or incomplete, true or false, or 1 or 0. "
            "If the column is about something else, rename it."
        )
    return int(_LABELS[value.lower()])
