"""A Kaldi directory: `wav.scp`, and optionally `text`, `utt2spk`, `utt2lang` and `segments`."""

from collections.abc import Iterator
from pathlib import Path

from tracekit.corpus.turn import NEVER_RUN, Turn, locate
from tracekit.languages import language_code
from tracekit.tables import Row, read_lines
from tracekit.traces import Clip


def read_entries(path: Path) -> dict[str, Row]:
    """The lines of a Kaldi file by their first word, each with the rest as `value`. A missing file has none."""
    entries: dict[str, Row] = {}
    for number, line in enumerate(read_lines(path) if path.exists() else (), 1):
        if line.strip():
            key, *rest = line.split(maxsplit=1)
            row = Row(path, number, {"value": "".join(rest)})
            if key in entries:
                raise row.error(f"{key} is on line {entries[key].line} too. Ids must be unique.")
            entries[key] = row
    return entries


def _segment(row: Row, recordings: dict[str, Row]) -> tuple[Row, int, int | None]:
    fields = Row(row.path, row.line, dict(zip(("recording", "start", "end"), row.text("value").split(), strict=False)))
    start, end = fields.number("start"), fields.number("end")
    if start is None or end is None or start < 0 or (end <= start and end != -1):
        raise row.error("expected an id, a recording, a start and a later end, in seconds.")
    if fields.text("recording") not in recordings:
        raise row.error(f"wav.scp has no recording {fields.text('recording')}.")
    return recordings[fields.text("recording")], round(start * 1000), None if end == -1 else round(end * 1000)


def read_kaldi(folder: Path) -> Iterator[Turn]:
    """A turn for each segment or, if there is no `segments` file, for each recording."""
    recordings, segments, texts, speakers, languages = (
        read_entries(folder / name) for name in ("wav.scp", "segments", "text", "utt2spk", "utt2lang")
    )
    for key, row in (segments if (folder / "segments").exists() else recordings).items():
        recording, start_ms, end_ms = _segment(row, recordings) if segments else (row, 0, None)
        name = recording.name("value") or ""
        is_command = name.endswith("|")
        reference, speaker, language = (
            t[key].name("value") if key in t else None for t in (texts, speakers, languages)
        )
        yield Turn(
            id=key,
            audio=Clip("" if is_command else locate(name, folder), start_ms, end_ms),
            language=language_code(language),
            speaker=speaker,
            dialogue=row.text("value").split()[0] if segments else None,
            reference=reference,
            is_one_turn=bool(segments),
            origin=f"{recording.path}, line {recording.line}",
            problem=NEVER_RUN if is_command else None,
        )
