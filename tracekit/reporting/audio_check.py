"""Check that the audio at a turn's stored path is still the audio that the turn was made from."""

import os
from functools import cache
from itertools import product
from string import ascii_lowercase

from tracekit.corpus.cutting import Cutter, Cutting
from tracekit.corpus.digests import InputDigests
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.storage.run import Run
from tracekit.traces import Clip, Trace


class AudioCheck:
    """Checks the recordings of one run.

    A turn's `input_digest` also covers its language, its speech spans and the other side of a call, if the corpus
    gave them. The trace does not say whether it did, so each possibility is tried.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._digests = InputDigests()
        self._other_sides = cache(self._cut_again)
        self._written_s = max(part.stat().st_mtime for part in run.store.parts())
        # A log's language or `replay --language` replaces the corpus's in the trace, so every code is tried.
        header = run.header()
        is_overridden = header["recognizer"] == "import" or header["settings"].get("language")
        self._hidden_languages = list(map("".join, product(ascii_lowercase, repeat=2))) if is_overridden else []

    def require_unchanged(self, trace: Trace, clip: Clip) -> None:
        """Raise if `clip`, the audio of `trace`, is missing or has changed."""

        def matches(other_side: Clip | None = None) -> bool:
            given = product([None, trace.language, *self._hidden_languages], [None, trace.stored_speech])
            turns = (Turn(trace.id, clip, language, speech=speech, other_side=other_side) for language, speech in given)
            return any(self._digests.of(turn) == trace.input_digest for turn in turns)

        if not trace.input_digest:  # Release 0.1.0 stored none on import, so only the file's time can tell.
            is_unchanged = os.stat(clip.path).st_mtime <= self._written_s
        elif not (is_unchanged := matches()) and clip.channel is not None and "cut_by" in trace.extra:
            is_unchanged = matches(self._other_sides(clip.recording, trace.extra["cut_by"]).get(clip))
        if not is_unchanged:
            raise TracekitError(f"{clip.path} has changed since its turn was stored. Replay or import it again.")

    def _cut_again(self, recording: Clip, cut_by: str) -> dict[Clip, Clip | None]:
        """For each turn of a two-channel call, the clip of what the other side said before it."""
        cutter = Cutter(Cutting.from_method(cut_by), self._run.speech_cache)
        return {turn.audio: turn.other_side for turn in cutter.cut(Turn("call", recording, is_one_turn=True))}
