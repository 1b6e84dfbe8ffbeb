"""Bring a live stream to 16 kHz with a short and steady delay."""

import math

import numpy as np
import soxr

from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS

FILTER_MS = 8  # How far soxr's filter reaches to each side, for all but a thousandth of its weight.


class LiveResampler:
    """Takes pieces of any length, and returns all but the newest 8 ms.

    soxr's own stream returns its output in bursts, which are up to 115 ms late at 8 kHz.
    """

    def __init__(self, rate: int) -> None:
        self.rate = rate
        common = math.gcd(rate, SAMPLE_RATE)
        self._period_in, self._period_out = rate // common, SAMPLE_RATE // common  # The two grids meet this often.
        self._kept = np.zeros(0, np.float32)
        self._returned = 0  # How many of the samples that `_kept` resamples to have been returned.

    def resample(self, samples: np.ndarray) -> np.ndarray:
        if self.rate == SAMPLE_RATE:
            return samples
        self._kept = np.concatenate([self._kept, samples])
        margin = FILTER_MS * SAMPLES_PER_MS
        settled = soxr.resample(self._kept, self.rate, SAMPLE_RATE)[self._returned : -margin]
        self._returned += len(settled)
        spent_periods = max(0, self._returned - 2 * margin) // self._period_out
        self._kept = self._kept[spent_periods * self._period_in :]
        self._returned -= spent_periods * self._period_out
        return settled
