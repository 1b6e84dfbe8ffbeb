"""Encode growing audio at a nearly constant cost, by keeping the keys and values of old positions."""

from typing import Any

import numpy as np

from tracekit.audio.log_mel import HOP
from tracekit.recognizers.whisper.fast.engines import Engine
from tracekit.recognizers.whisper.fast.growing_mel import POSITIONS, GrowingMel
from tracekit.recognizers.whisper.fast.padding import Padding, pooled_from

MARGIN = 40  # Positions after the audio that are also computed, because speech affects the padding next to it.
REFRESHED = 220  # The most old positions that a step of 300 ms computes again.
REFRESHED_PER_ROOT = 7  # A short window needs fewer: this many times the square root of its length.
STEP_POSITIONS = 15  # A step longer than these 300 ms changes more, so it refreshes more in proportion.
SETTLING = 10  # Added to each age, so that the newest positions do not take all of the refreshes.


class CachedAudio:
    """The encoder's keys and values for one stream. Call `reset` before audio that does not continue the last."""

    def __init__(self, config: dict[str, Any], engine: Engine, padding: Padding) -> None:
        self._engine, self._padding, self._mel = engine, padding, GrowingMel(config["num_mel_bins"])
        self._layers = config["encoder_layers"]
        self.reset()

    def reset(self) -> None:
        self._mel.reset()
        self._heard = 0  # The positions that held audio at the last call.
        self._computed_at = np.zeros(POSITIONS, int)  # For each position, `_heard` when it was last computed.
        self._pooled_from = 0
        self._memory: Any = None

    def encode(self, samples: np.ndarray) -> list[Any]:
        """The keys, values and bias of this audio for each of the decoder's cross-attention layers."""
        heard = len(samples) // (2 * HOP)
        live = min(POSITIONS, heard + MARGIN)
        self._grow(pooled_from(live))
        positions = np.concatenate([self._stalest(heard), np.arange(min(self._heard, live - 1), live)])
        stored = [part for memory, bias in zip(self._memory, self._bias, strict=True) for part in (*memory, bias)]
        outputs = self._engine.encoder(self._mel.around(samples, positions), positions, *stored[: 3 * self._layers])
        for memory, new in zip(self._memory, outputs, strict=True):
            memory[:, :, positions] = new
        self._computed_at[positions] = self._heard = heard
        return stored[3 * self._layers :]

    def _stalest(self, heard: int) -> np.ndarray:
        """The old positions to compute again: those after which the audio has grown by the largest factor since.

        What follows a position changes it most at first, so young ones are chosen at every step and old ones in turns.
        """
        old = np.arange(min(self._heard, POSITIONS - 1))
        growth = (heard - old + SETTLING) / (self._computed_at[old] - old + SETTLING)
        count = min(REFRESHED, REFRESHED_PER_ROOT * heard**0.5) * max(1, (heard - self._heard) / STEP_POSITIONS)
        return np.sort(np.argsort(-growth, kind="stable")[: int(count)])

    def _grow(self, start: int) -> None:
        """Give each position before `start` a slot of its own, and keep what the old positions hold."""
        if start != self._pooled_from:
            memory, self._bias = map(self._engine.array, self._padding.slots(self._heard, start))
            if self._heard:
                memory[..., : self._heard, :] = self._memory[..., : self._heard, :]
            self._memory, self._pooled_from = memory, start
