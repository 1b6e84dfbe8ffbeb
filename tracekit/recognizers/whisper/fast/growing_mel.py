"""Whisper's log-mel of a growing prefix, computing only the frames that are new."""

import numpy as np

from tracekit.audio.log_mel import HOP, WINDOW, log_power, mel_filters, normalize, power_spectrum

POSITIONS = 1500  # The length of the encoder's input: 30 s, at two frames to a position.


class GrowingMel:
    """Call it with ever longer prefixes of one turn, and `reset` it before the next turn."""

    def __init__(self, bands: int) -> None:
        self._filters = mel_filters(bands)
        self.reset()

    def reset(self) -> None:
        self._settled = np.zeros((len(self._filters), 0), np.float32)

    def __call__(self, samples: np.ndarray, positions: int) -> np.ndarray:
        """The log-mel as faster-whisper computes it, cut or padded with zeros to that many encoder positions."""
        whole_frames = max(0, len(samples) - WINDOW // 2) // HOP  # Later frames reach past the end, so they change.
        done = min(self._settled.shape[1], whole_frames)
        power = power_spectrum(np.pad(samples, (0, HOP)), first_frame=done)
        bands = np.einsum("bf,tf->bt", self._filters, power)  # Not BLAS, whose sums depend on its threads.
        log = np.concatenate([self._settled[:, :done], log_power(bands)], axis=1)
        self._settled = log[:, :whole_frames]
        # The floor follows the loudest frame so far. That is why a slice of the whole clip's log-mel would leak.
        scaled = normalize(log)[:, :-1][:, : 2 * positions]
        return np.pad(scaled, ((0, 0), (0, 2 * positions - scaled.shape[1]))).astype(np.float32, copy=False)
