"""The digest of a turn's input, by which later steps know its audio."""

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
        sound = self._sound_digest(turn.audio._replace(start_ms=0, end_ms=None, channel=None))
        heard = [turn.other_side[1:4]] if turn.other_side else []
        return digest(sound, turn.audio[1:4], turn.language, turn.speech, *heard)
