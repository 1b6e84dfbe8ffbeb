"""The Turn record, which every corpus layout becomes."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tracekit.traces import Clip, Message, Span

NEVER_RUN = "this entry is a command, and commands are never run. Give a path."


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    audio: Clip
    language: str | None = None
    speaker: str | None = None
    dialogue: str | None = None
    reference: str | None = None
    context: tuple[Message, ...] = ()
    speech: tuple[Span, ...] | None = None  # Given by the corpus; otherwise the voice detector finds it.
    extra: dict[str, str] = field(default_factory=dict)
    other_side: Clip | None = None  # What the agent said before it. Replay transcribes this into `context`.
    is_one_turn: bool = False  # Known to be, so its silences and channels raise no doubt.
    origin: str = ""  # The manifest and line that named it, for errors.
    problem: str | None = None  # Why it cannot be replayed. It is reported, and the other turns go on.


def locate(name: str, folder: Path) -> str:
    """A path in a toolkit's manifest. It is relative to the recipe, which is some way above the manifest."""
    folder, name = folder.resolve(), name.replace("\\", "/")
    bases = (folder, *folder.parents[:3], Path.cwd())
    return str(next((base / name for base in bases if os.path.isfile(base / name)), folder / name))
