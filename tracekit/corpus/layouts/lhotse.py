"""Lhotse's cuts, or its pair of recordings and supervisions.

Each supervision is a turn, and so is a cut that has none.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracekit.corpus.layouts.manifest import read_times
from tracekit.corpus.turn import NEVER_RUN, Turn, locate
from tracekit.languages import language_code
from tracekit.tables import JSON_SUFFIXES, Row, read_json, table_suffix
from tracekit.traces import Clip

_MALFORMED = (KeyError, IndexError, TypeError, AttributeError, StopIteration)


def _turn(cut: Row, supervision: dict[str, Any] | None) -> Turn:
    part = Row(cut.path, cut.line, supervision or {**cut.values, "start": 0})
    offset_s = (cut.number("start") or 0) + (part.number("start") or 0)
    times = read_times(Row(cut.path, cut.line, {"start_s": offset_s, "duration_s": part.values["duration"]}))
    turn = Turn(
        id=part.name("id") or "",
        audio=Clip(""),
        language=language_code(part.name("language")),
        speaker=part.label("speaker"),
        dialogue=part.label("recording_id"),
        reference=part.name("text"),
        is_one_turn=supervision is not None,
        origin=f"{cut.path}, entry {cut.line}",
    )
    recording = cut.values.get("recording")
    if not recording or recording.get("transforms"):
        return replace(turn, problem="its audio is mixed, transformed or missing. Save it as a file first.")
    if part.number("start") is None or part.number("duration") is None:
        raise cut.error("a start or duration is empty. Give both, in seconds.")
    wanted = part.values.get("channel", cut.values.get("channel", 0))
    wanted = wanted if isinstance(wanted, list) else [wanted]
    source = next(source for source in recording["sources"] if wanted[0] in source["channels"])
    if source["type"] != "file":
        other = f"its source is a {source['type']}, and only files are read."
        return replace(turn, problem=NEVER_RUN if source["type"] == "command" else other)
    channel = source["channels"].index(wanted[0]) if len(wanted) == 1 < len(source["channels"]) else None
    return replace(turn, audio=Clip(locate(source["source"], cut.path.parent), *times or (0, None), channel))


def read_lhotse(path: Path) -> Iterator[Turn]:
    """The turns of a manifest of cuts."""
    seen = set()
    for line, values in read_json(path):
        cut = Row(path, line, values)
        try:
            parts = [{"duration": 0, **values}] if "tracks" in values else values.get("supervisions") or [None]
            turns = [_turn(cut, part) for part in parts]
        except _MALFORMED:
            raise cut.error("expected a Lhotse cut, with recording.sources and supervisions.") from None
        for turn in turns:
            if not turn.id:
                raise cut.error("a cut or supervision has no id.")
            if (turn.id, turn.audio) not in seen:  # A supervision is repeated in every cut that it overlaps.
                seen.add((turn.id, turn.audio))
                yield turn


def _renamed(path: Path, old: str, new: str) -> Path | None:
    """The JSON file whose name is that of `path` with `new` in place of `old`, under the same extension if possible."""
    name = path.name.replace(old, new)
    stem = name[: name.lower().rindex(table_suffix(path))]
    extensions = [suffix + packed for suffix in JSON_SUFFIXES for packed in ("", ".gz")]
    names = [name, *(stem + spelling for extension in extensions for spelling in (extension, extension.upper()))]
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def pair_of(path: Path) -> tuple[Path, Path] | None:
    """The recordings and supervisions manifests, if `path` is one of two whose names differ by those words.

    The extensions may differ, so `recordings.jsonl.gz` pairs with an unpacked `supervisions.jsonl`.
    """
    if table_suffix(path) not in JSON_SUFFIXES:
        return None
    recordings = _renamed(path, "supervisions", "recordings")
    supervisions = _renamed(path, "recordings", "supervisions")
    return (recordings, supervisions) if recordings and supervisions and recordings != supervisions else None


def read_lhotse_pair(recordings: Path, supervisions: Path) -> Iterator[Turn]:
    """A turn for each entry of `supervisions`, with its audio from the entry of `recordings` that it names."""
    by_id = {}
    for line, values in read_json(recordings):
        if not isinstance(values, dict) or not {"id", "sources"} <= values.keys():
            raise Row(recordings, line, {}).error("expected a Lhotse recording, with id and sources.")
        by_id[Row(recordings, line, values).label("id")] = values
    for line, values in read_json(supervisions):
        row = Row(supervisions, line, values if isinstance(values, dict) else {})
        if not row.name("id") or not row.name("recording_id"):
            raise row.error("expected a Lhotse supervision, with id and recording_id.")
        if (recording := by_id.get(row.label("recording_id"))) is None:
            raise row.error(f"{recordings.name} has no recording {row.text('recording_id')!r}.")
        try:
            turn = _turn(Row(supervisions, line, {"recording": recording}), values)
        except _MALFORMED:
            raise row.error("expected a duration, and a channel that is among its recording's sources.") from None
        yield turn
