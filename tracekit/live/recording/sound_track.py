"""Lay a call's sound on the call's clock at 16 kHz, and find the speech in it."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.resampling import LiveResampler
from tracekit.audio.vad import FRAME_MS, ManyTurnsVoiceDetector

ON_TIME_MS = 60  # Sound that is this late is only jitter.
CATCH_UP_MS = 1000  # How long late sound gets to catch up, before the gap in front of it counts as silence.
HEARD_GAP_MS = 2000  # The voice detector is given this much of a gap. More would only cost time.


class _Piece(NamedTuple):
    samples: np.ndarray
    rate: int
    arrived_ms: float

    @property
    def length_ms(self) -> float:
        return len(self.samples) * 1000 / self.rate


class SoundTrack:
    """Keeps sound in step with the events of its call.

    Sound is late for two reasons. After a stall it comes in a burst and catches up, and nothing is missing. After a
    muted microphone or lost packets it stays late, and silence must fill the gap. So late sound is held until it is
    clear which of the two happened.

    Args:
        on_speech: Called with a time and whether the user speaks from then on.
        on_sound: Called with the index of a sample and the samples from there on, if the sound is to be kept.
    """

    def __init__(
        self, on_speech: Callable[[int, bool], None], on_sound: Callable[[int, np.ndarray], None] | None
    ) -> None:
        self._on_speech, self._on_sound = on_speech, on_sound
        self.received_ms = 0.0  # The length of all the sound so far, with the gaps that were filled.
        self._placed_ms = 0.0  # The same without the held pieces.
        self._held: list[_Piece] = []
        self._placed: list[np.ndarray] = []  # Not yet resampled, since many pieces at once cost less.
        self._resampler: LiveResampler | None = None
        self._position = 0  # In samples at 16 kHz.
        self._voice, self._skipped_ms = ManyTurnsVoiceDetector(), 0
        self._reported_ms, self._is_speaking = 0, False  # On the voice detector's clock, which lacks skipped time.

    def add(self, samples: np.ndarray, rate: int, arrived_ms: float) -> None:
        """Take a piece of mono sound that arrived at this time of the call."""
        self._held.append(piece := _Piece(samples, rate, arrived_ms))
        self.received_ms += piece.length_ms
        while self._held:
            if arrived_ms - self.received_ms <= ON_TIME_MS:
                self._place(len(self._held))
            elif arrived_ms - self._held[0].arrived_ms >= CATCH_UP_MS:
                self._place_after_gap()
            else:
                break

    def finish(self, end_ms: int) -> None:
        """The call ended at this time, so no more sound will come."""
        while self._held:
            self._place_after_gap()
        self.find_speech()
        if self._is_speaking and end_ms - self.received_ms > CATCH_UP_MS:  # The sound stopped long before the call.
            self._on_speech(round(self.received_ms), False)

    def find_speech(self) -> None:
        """Pass on the sound that has its place."""
        if self._placed and self._resampler:
            samples, self._placed = self._resampler.resample(np.concatenate(self._placed)), []
            if self._on_sound:
                self._on_sound(self._position, samples)
            self._position += len(samples)
            self._hear(samples)

    def _place(self, count: int) -> None:
        for piece in self._held[:count]:
            if not self._resampler or self._resampler.rate != piece.rate:
                self._restart()
                self._resampler = LiveResampler(piece.rate)
            self._placed.append(piece.samples)
            self._placed_ms += piece.length_ms
        del self._held[:count]

    def _place_after_gap(self) -> None:
        """The held piece that is least late shows how much sound is missing."""
        ends_ms = accumulate(piece.length_ms for piece in self._held)
        late_ms = [piece.arrived_ms - self._placed_ms - end for piece, end in zip(self._held, ends_ms, strict=True)]
        if (gap_ms := min(late_ms)) > ON_TIME_MS:
            self.received_ms += gap_ms
            self._placed_ms += gap_ms
            self._restart()
        self._place(late_ms.index(gap_ms) + 1)

    def _restart(self) -> None:
        """Drop the resampler, and fill with silence up to where the next piece belongs."""
        self.find_speech()
        self._resampler = None
        missing = max(0, round(self._placed_ms * SAMPLES_PER_MS) - self._position)
        skipped_ms = max(0, missing // SAMPLES_PER_MS - HEARD_GAP_MS) // FRAME_MS * FRAME_MS
        self._hear(np.zeros(missing - skipped_ms * SAMPLES_PER_MS, np.float32))
        self._skipped_ms += skipped_ms
        self._position += missing

    def _hear(self, samples: np.ndarray) -> None:
        self._voice.feed(samples)
        self._voice.probabilities.clear()  # They would grow for as long as the call lasts.
        spans = self._voice.spans
        for span in spans:
            if span.end_ms > self._reported_ms and not self._is_speaking:
                # A span that went on after a very short gap starts again where it was said to have ended.
                self._report(max(span.start_ms, self._reported_ms), True)
            if self._is_speaking and not (span is spans[-1] and self._voice.speaking):
                self._report(span.end_ms, False)
        del spans[:-1]

    def _report(self, time_ms: int, is_speaking: bool) -> None:
        self._reported_ms, self._is_speaking = time_ms, is_speaking
        self._on_speech(time_ms + self._skipped_ms, is_speaking)
