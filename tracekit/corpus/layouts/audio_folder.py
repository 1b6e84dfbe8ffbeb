"""Recordings without a manifest: plain audio files, and LibriSpeech chapters."""

from collections.abc import Iterator
from pathlib import Path

from tracekit.corpus.layouts.kaldi import read_entries
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.tables import read_lines
from tracekit.traces import Clip


def read_recording(path: Path, turn_id: str) -> Turn:
    """An audio file as a turn. A `.txt` file with the same name holds its reference."""
    text, reference, problem = path.with_suffix(".txt"), None, None
    try:
        str(path).encode()
        if text.is_file():
            reference = " ".join("".join(read_lines(text)).split()) or None
    except UnicodeError:
        turn_id, problem = turn_id.encode(errors="replace").decode(), "its name is not UTF-8. Rename it."
    except TracekitError as error:
        problem = error.message
    return Turn(turn_id, Clip(str(path)), reference=reference, problem=problem)


def read_librispeech(transcript: Path) -> Iterator[Turn]:
    """The utterances in a chapter's `.trans.txt` file, whose ids have the form SPEAKER-CHAPTER-NUMBER."""
    for key, row in read_entries(transcript).items():
        flac = transcript.parent / f"{key}.flac"
        yield Turn(
            id=key,
            audio=Clip(str(flac.with_suffix(".wav") if flac.with_suffix(".wav").exists() else flac)),
            language="en",
            speaker=key.partition("-")[0],
            dialogue=key.rpartition("-")[0] or None,
            reference=row.name("value"),
            origin=f"{transcript}, line {row.line}",
        )
