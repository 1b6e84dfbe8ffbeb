"""Read complete turns of clean text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tracekit.corpus.turn import language_code
from tracekit.errors import TracekitError
from tracekit.tables import TABLE_SUFFIXES, Columns, Row, read_lines, read_rows, table_suffix
from tracekit.tables.row import FLAGS
from tracekit.text import words
from tracekit.traces import Message, Trace
from tracekit.util.files import sample_folder

COLUMNS: Columns = {
    "text": ("transcript", "sentence", "utterance", "transcription"),
    "context": ("messages",),
    "language": ("lang", "locale"),
    "label": (),
}
_LABELS = dict.fromkeys(("complete", "completed", "finished", "done", "end", "eot", "eou", "positive"), True)
_LABELS |= dict.fromkeys(("incomplete", "unfinished", "partial", "hold", "wait", "continue", "negative"), False)


class Sentence(NamedTuple):
    text: str
    context: tuple[Message, ...] = ()
    language: str | None = None
    turn_id: str | None = None


def _rows(path: Path) -> Iterator[Row]:
    if table_suffix(path) in TABLE_SUFFIXES:
        return read_rows(path, COLUMNS, ["text"])
    return (Row(path, number, {"text": line}) for number, line in enumerate(read_lines(path), 1))


def _is_complete(row: Row) -> bool:
    """Whether the row is a whole turn. One without a label is, and a label that we do not know is refused."""
    label = (row.filled("label") or "complete").lower()
    if (is_complete := _LABELS.get(label, FLAGS.get(label))) is None:
        raise row.error(
            f"label is {row.text('label')[:40]!r}. Write complete or incomplete, true or false, or 1 or 0. "
            "If the column is about something else, rename it."
        )
    return is_complete


def read_clean(path: Path) -> list[Sentence]:
    """A line of a text file, or a row of a table, for each turn."""
    sentences = []
    for row in _rows(path):
        if (text := row.name("text")) and _is_complete(row):
            sentences.append(Sentence(text, row.context(), language_code(row.filled("language"))))
    if not sentences:
        raise TracekitError(f"{path} holds no complete turns of text.")
    return sentences


def default_clean(training: Sequence[Trace]) -> list[Sentence]:
    """The training turns' finals and, if they are mostly English, the packaged sentences."""
    packaged = [sentence._replace(language="en") for sentence in read_clean(sample_folder() / "sentences.txt")]
    vocabulary = {word for sentence in packaged for word in words(sentence.text)}

    def is_english(trace: Trace) -> bool:
        if trace.language:
            return trace.language == "en"
        said = words(trace.final)
        return 2 * sum(word in vocabulary for word in said) >= len(said)

    finals = [Sentence(trace.final, trace.context, trace.language, trace.id) for trace in training]
    return finals + packaged if 2 * sum(map(is_english, training)) >= len(training) else finals
