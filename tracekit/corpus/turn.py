"""The Turn record, which the reader of every corpus layout produces."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tracekit.traces import Clip, Message, Span

NEVER_RUN = "this entry is a command, and commands are never run. Give a path."


@dataclass(frozen=True, slots=True)
class Turn:
    """A recording, or a part of one, with what its corpus says about it. Replaying it gives a Trace."""

    id: str
    audio: Clip
    language: str | None = None
    speaker: str | None = None
    dialogue: str | None = None
    reference: str | None = None
    context: tuple[Message, ...] = ()
    speech: tuple[Span, ...] | None = None  # Given by the corpus; otherwise the voice detector finds it.
    extra: dict[str, str] = field(default_factory=dict)
    other_side: Clip | None = None  # The agent's speech before the turn. Replay transcribes this into `context`.
    is_one_turn: bool = False  # True skips the checks for several turns or speakers in the audio.
    origin: str = ""  # The manifest and line that named it, for errors.
    problem: str | None = None  # Why it cannot be replayed. It is reported, and the other turns go on.


def locate(name: str, folder: Path) -> str:
    """Resolve a path from a Kaldi, NeMo or Lhotse manifest in `folder`.

    Such a path is relative to the folder that the recipe ran in, which may be a few levels above the manifest.
    """
    folder, name = folder.resolve(), name.replace("\\", "/")
    bases = (folder, *folder.parents[:3], Path.cwd())
    return str(next((base / name for base in bases if os.path.isfile(base / name)), folder / name))
