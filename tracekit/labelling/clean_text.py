"""Read complete turns of clean text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.languages import language_code
from tracekit.storage.dataset import Example
from tracekit.tables import TABLE_SUFFIXES, Columns, Row, read_lines, read_rows, table_suffix
from tracekit.tables.labels import read_label
from tracekit.text import normalize, split_words, words
from tracekit.traces import Message, Trace
from tracekit.util.files import sample_folder

COLUMNS: Columns = {
    "text": ("transcript", "sentence", "utterance", "transcription"),
    "context": ("messages",),
    "language": ("lang", "locale"),
    "label": (),
}


def _rows(path: Path) -> Iterator[Row]:
    if table_suffix(path) in TABLE_SUFFIXES:
        return read_rows(path, COLUMNS, ["text"])
    return (Row(path, number, {"text": line}) for number, line in enumerate(read_lines(path), 1))


def _complete_turn(
    text: str, context: tuple[Message, ...], language: str | None, turn_id: str | None = None
) -> Example:
    return Example(normalize(text), 1, context, raw_transcript=text, turn_id=turn_id, language=language)


def read_clean(path: Path) -> list[Example]:
    """The complete turns in a file: each line of a text file, or each row of a table unless it is labelled 0."""
    sentences = [
        _complete_turn(text, row.context(), language_code(row.filled("language")))
        for row in _rows(path)
        if (text := row.name("text")) and read_label(row, default=1)
    ]
    if not sentences:
        raise TracekitError(f"{path} holds no complete turns of text.")
    return sentences


def default_clean(training: Sequence[Trace]) -> list[Example]:
    """The finals of the training turns and, if most of them are English, the packaged sentences."""
    packaged = [sentence._replace(language="en") for sentence in read_clean(sample_folder() / "sentences.txt")]
    vocabulary = {word for sentence in packaged for word in split_words(sentence.transcript)}

    def is_english(trace: Trace) -> bool:
        if trace.language:
            return trace.language == "en"
        said = words(trace.final)
        return 2 * sum(word in vocabulary for word in said) >= len(said)

    finals = [_complete_turn(trace.final, trace.context, trace.language, trace.id) for trace in training]
    return finals + packaged if 2 * sum(map(is_english, training)) >= len(training) else finals
