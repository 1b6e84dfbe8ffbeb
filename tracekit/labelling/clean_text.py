"""Read complete turns of clean text: the user's files, and those that tracekit comes with."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from tracekit.errors import TracekitError
from tracekit.languages import language_code
from tracekit.storage.dataset import Example
from tracekit.tables import TABLE_SUFFIXES, Columns, Row, read_lines, read_rows, table_suffix
from tracekit.tables.labels import read_label
from tracekit.text import normalize, split_words, word_ends, words
from tracekit.traces import Message, Trace
from tracekit.util.files import sample_folder

COLUMNS: Columns = {
    "text": ("transcript", "sentence", "utterance", "transcription"),
    "context": ("messages",),
    "language": ("lang", "locale"),
    "label": (),
}
_MAY_END = re.compile(
    r"[,.?!]|. (about|after|again|and|as|at|back|because|before|but|by|during|every|for|from|here|if|in|instead|last"
    r"|next|now|off|on|or|out|over|rather|right|since|so|than|that|there|this|through|to|today|tomorrow|tonight|too"
    r"|under|until|up|when|while|with|without|yesterday|yet|\w+ly)\b"
)


class CleanTurn(NamedTuple):
    """A complete turn. If it is known where the turn is unfinished, `cuts` has those offsets in its raw text."""

    whole: Example
    cuts: tuple[int, ...] | None = None


def _rows(path: Path) -> Iterator[Row]:
    if table_suffix(path) in TABLE_SUFFIXES:
        return read_rows(path, COLUMNS, ["text"])
    lines = enumerate(read_lines(path), 1)
    return (Row(path, number, {"text": line}) for number, line in lines if not line.startswith("```"))  # A code fence.


def _complete_turn(
    text: str, context: tuple[Message, ...], language: str | None, turn_id: str | None = None
) -> Example:
    return Example(normalize(text), 1, context, raw_transcript=text, turn_id=turn_id, language=language)


def read_clean(path: Path) -> list[CleanTurn]:
    """The complete turns in a file: each line of a text file, or each row of a table unless it is labelled 0."""
    turns = [
        CleanTurn(_complete_turn(text, row.context(), language_code(row.filled("language"))))
        for row in _rows(path)
        if (text := row.name("text")) and read_label(row, default=1)
    ]
    if not turns:
        raise TracekitError(f"{path} holds no complete turns of text.")
    return turns


def _plain_cuts(sentence: str) -> tuple[int, ...]:
    """The places in an English sentence that are followed by neither punctuation nor a part that could be left off."""
    return tuple(end for end in word_ends(sentence)[:-1] if not _MAY_END.match(sentence, end - 1))


def packaged_turns() -> list[CleanTurn]:
    """The model-written English sentences, and the callers' answers, whose file marks each cut with "|"."""
    sentences = read_clean(sample_folder() / "sentences.txt")
    turns = [CleanTurn(whole._replace(language="en"), _plain_cuts(whole.raw_transcript)) for whole, _ in sentences]
    for answer, _ in read_clean(sample_folder() / "callers" / "turns.tsv"):
        pieces = answer.raw_transcript.split("|")
        whole = _complete_turn("".join(pieces), answer.context, "en")
        turns.append(CleanTurn(whole, tuple(accumulate(map(len, pieces[:-1])))))
    return turns


def default_clean(training: Sequence[Trace]) -> list[CleanTurn]:
    """The finals of the training turns and, if most of them are English, the packaged turns."""
    packaged = packaged_turns()
    vocabulary = {word for turn in packaged for word in split_words(turn.whole.transcript) if word.isalpha()}

    def is_english(trace: Trace) -> bool:
        if trace.language:
            return trace.language == "en"
        said = [word for word in words(trace.final) if not word.isdigit()]
        return 2 * sum(word in vocabulary for word in said) >= len(said)

    finals = [CleanTurn(_complete_turn(t.final, t.context, t.language, t.id)) for t in training]
    return finals + packaged if 2 * sum(map(is_english, training)) >= len(training) else finals
