"""What a detector is shown: all that a live app has at one moment of a turn, and nothing more."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.errors import TracekitError
from tracekit.traces import Message, Span

LEAD_IN_MS = 100  # A voice detector is a little late, so this much before the first speech belongs to it.
ROOM_TONE_MS = 100
ROOM_TONE_SEARCH_MS = 3000

ReadAudio = Callable[[int, int], np.ndarray]  # A turn's real samples from one time to another, in ms.


@dataclass(frozen=True, slots=True)
class Moment:
    """What a live app has at `time_ms`.

    Recordings stop soon after a turn's end but go on through its pauses, so the audio inside a silence would give
    away which of the two it is. A moment therefore holds real audio only up to where the present silence began.
    """

    text: str  # The turn so far, normalised.
    raw_text: str
    context: tuple[Message, ...] = ()
    language: str | None = None
    time_ms: int = 0
    speech: tuple[Span, ...] = ()  # The stretches of speech so far, where they are known.
    _read: ReadAudio | None = field(default=None, repr=False, compare=False)

    @property
    def audio(self) -> np.ndarray:
        """The turn's audio up to `time_ms`, as 16 kHz mono float32. It is read only when asked for.

        The present silence, be it a pause or the end, is filled with the quietest 100 ms of the audio before it.
        """
        return self.recent_audio(self.time_ms)

    def recent_audio(self, length_ms: int) -> np.ndarray:
        """The last `length_ms` of `audio`."""
        start_ms = max(0, self.time_ms - length_ms)
        real = self._real_audio(start_ms)
        if not (missing := (self.time_ms - start_ms) * SAMPLES_PER_MS - len(real)):
            return real
        tone = _quietest(self._real_audio(self._heard_until_ms - ROOM_TONE_SEARCH_MS))
        # Played forwards and backwards, the loop has no clicks.
        return np.concatenate([real, np.resize(np.concatenate([tone, tone[::-1]]), missing)])

    def last_speech(self, length_ms: int) -> np.ndarray:
        """Up to `length_ms` of audio before the present silence, without the wait before the speaker began."""
        began_ms = self.speech[0].start_ms - LEAD_IN_MS if self.speech else 0
        return self._real_audio(max(began_ms, self._heard_until_ms - length_ms))

    @property
    def _heard_until_ms(self) -> int:
        return self.speech[-1].end_ms if self.speech else self.time_ms

    def _real_audio(self, start_ms: int) -> np.ndarray:
        if self._read is None:
            raise TracekitError("This detector listens, and there is no audio here.")
        return self._read(max(0, start_ms), self._heard_until_ms)


def _quietest(samples: np.ndarray) -> np.ndarray:
    length = ROOM_TONE_MS * SAMPLES_PER_MS
    if len(samples) < length:
        return samples
    stretches = samples[len(samples) % length :].reshape(-1, length)
    return stretches[np.argmin(np.square(stretches).sum(axis=1))]
