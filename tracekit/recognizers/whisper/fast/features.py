"""Whisper's log-mel of a growing prefix, computing only the frames that are new."""

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor

HOP, WINDOW = 160, 400  # Samples: a frame every 10 ms, over 25 ms.
POSITIONS = 1500  # The encoder's, two frames each.
_HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)


class GrowingMel:
    def __init__(self, bands: int) -> None:
        self._filters = FeatureExtractor(feature_size=bands).mel_filters
        self.reset()

    def reset(self) -> None:
        self._settled = np.zeros((len(self._filters), 0), np.float32)

    def __call__(self, samples: np.ndarray, positions: int) -> np.ndarray:
        """As faster-whisper computes it, with zeros up to that many encoder positions."""
        done = min(self._settled.shape[1], max(0, len(samples) - WINDOW // 2) // HOP)
        padded = np.pad(np.pad(samples, (0, HOP)), WINDOW // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][done:-1]
        power = np.abs(np.fft.rfft(frames * _HANN)) ** 2
        bands = np.einsum("bf,tf->bt", self._filters, power)  # Not BLAS, whose sums depend on its threads.
        log = np.concatenate([self._settled[:, :done], np.log10(np.maximum(bands, 1e-10))], axis=1)
        self._settled = log[:, : max(0, len(samples) - WINDOW // 2) // HOP]  # Later frames reach past the end.
        # The floor follows the loudest frame so far. That is why a slice of the whole clip's log-mel would leak.
        scaled = (np.maximum(log, log.max() - 8) + 4)[:, :-1][:, : 2 * positions] / 4
        return np.pad(scaled, ((0, 0), (0, 2 * positions - scaled.shape[1]))).astype(np.float32, copy=False)
