"""Whisper's log-mel of a growing prefix, computing only the frames that are new."""

import numpy as np

from tracekit.audio.log_mel import HOP, WINDOW, log_power, mel_filters, normalize, power_spectrum

POSITIONS = 1500  # The length of the encoder's input: 30 s, at two frames to a position.
FRAMES_PER_POSITION = 5  # How many frames Whisper's convolutions read for one position.
LEAD_FRAMES = 2  # A frame's samples begin less than this many hops before its centre.


class GrowingMel:
    """Call it with ever longer prefixes of one turn, and `reset` it before the next turn."""

    def __init__(self, bands: int) -> None:
        self._filters = mel_filters(bands)
        self.reset()

    def reset(self) -> None:
        self._settled = np.zeros((0, len(self._filters)), np.float32)

    def __call__(self, samples: np.ndarray, positions: int) -> np.ndarray:
        """The log-mel as faster-whisper computes it, as frames by bands, cut or padded to that many positions."""
        whole_frames = max(0, len(samples) - WINDOW // 2) // HOP  # Later frames reach past the end, so they change.
        done = min(len(self._settled), whole_frames)
        skipped = max(0, done - LEAD_FRAMES)
        power = power_spectrum(np.pad(samples[skipped * HOP :], (0, HOP)), first_frame=done - skipped)
        bands = np.einsum("bf,tf->tb", self._filters, power)  # Not BLAS, whose sums depend on its threads.
        log = np.concatenate([self._settled[:done], log_power(bands)])
        self._settled = log[:whole_frames]
        # The floor follows the loudest frame so far. That is why a slice of the whole clip's log-mel would leak.
        scaled = normalize(log)[:-1][: 2 * positions]
        return np.pad(scaled, ((0, 2 * positions - len(scaled)), (0, 0))).astype(np.float32, copy=False)

    def around(self, samples: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The frames that each of these ascending positions reads, as positions by frames by bands."""
        reach = FRAMES_PER_POSITION // 2
        mel = np.pad(self(samples, min(POSITIONS, positions[-1] + reach)), ((reach, reach), (0, 0)))
        return mel[2 * positions[:, None] + np.arange(FRAMES_PER_POSITION)]
