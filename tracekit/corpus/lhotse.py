"""Lhotse cuts. Each supervision is a turn, and so is a cut that has none."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracekit.corpus.manifest import read_times
from tracekit.corpus.turn import NEVER_RUN, Turn, language_code, locate
from tracekit.tables import Row, read_json
from tracekit.traces import Clip


def _turn(cut: Row, supervision: dict[str, Any] | None) -> Turn:
    part = Row(cut.path, cut.line, supervision or {**cut.values, "start": 0})
    offset_s = (cut.number("start") or 0) + (part.number("start") or 0)
    times = read_times(Row(cut.path, cut.line, {"start_s": offset_s, "duration_s": part.values["duration"]}))
    turn = Turn(
        id=part.name("id") or "",
        audio=Clip(""),
        language=language_code(part.name("language")),
        speaker=part.name("speaker"),
        dialogue=part.name("recording_id"),
        reference=part.name("text"),
        is_one_turn=supervision is not None,
        origin=f"{cut.path}, cut {cut.line}",
    )
    recording = cut.values.get("recording")
    if not recording or recording.get("transforms"):
        return replace(turn, problem="this cut is mixed, transformed or without audio. Save its audio first.")
    wanted = part.values.get("channel", cut.values.get("channel", 0))
    wanted = wanted if isinstance(wanted, list) else [wanted]
    source = next(source for source in recording["sources"] if wanted[0] in source["channels"])
    if source["type"] != "file":
        other = f"its source is a {source['type']}, and only files are read."
        return replace(turn, problem=NEVER_RUN if source["type"] == "command" else other)
    channel = source["channels"].index(wanted[0]) if len(wanted) == 1 < len(source["channels"]) else None
    return replace(turn, audio=Clip(locate(source["source"], cut.path.parent), *times or (0, None), channel))


def read_lhotse(path: Path) -> Iterator[Turn]:
    seen = set()
    for line, values in read_json(path):
        cut = Row(path, line, values)
        try:
            parts = [{"duration": 0, **values}] if "tracks" in values else values.get("supervisions") or [None]
            turns = [_turn(cut, part) for part in parts]
        except (KeyError, IndexError, TypeError, AttributeError, StopIteration):
            raise cut.error("expected a Lhotse cut, with recording.sources and supervisions.") from None
        for turn in turns:
            if not turn.id:
                raise cut.error("a cut or supervision has no id.")
            if (turn.id, turn.audio) not in seen:  # A supervision stands in every cut that it overlaps.
                seen.add((turn.id, turn.audio))
                yield turn
