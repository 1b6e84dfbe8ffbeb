"""The digest of a turn's input, with which later steps check that its audio has not changed."""

from functools import lru_cache

from tracekit.audio.decoding import sound_digest
from tracekit.corpus.turn import Turn
from tracekit.util.files import digest


class InputDigests:
    """Computes `Trace.input_digest`. Consecutive turns of one recording read its file once."""

    def __init__(self) -> None:
        self._sound_digest = lru_cache(maxsize=16)(sound_digest)

    def of(self, turn: Turn) -> str:
        """The digest of the turn's audio, and of what its corpus tells a recognizer about it."""
        other_side = [turn.other_side.selection] if turn.other_side else []
        sound = self._sound_digest(turn.audio.recording)
        return digest(sound, turn.audio.selection, turn.language, turn.speech, *other_side)
