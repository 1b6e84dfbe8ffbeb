"""The calibrated keys and values that stand in for the padding."""

from pathlib import Path

import numpy as np

from tracekit.recognizers.whisper.fast.growing_mel import POSITIONS

CENTRES = 48  # Clusters for each attention head.
POOL_EVERY = 50  # The padding is clustered from every 50th position on, once for each second of audio.
POOL_STARTS = range(POOL_EVERY, POSITIONS, POOL_EVERY)


def pooled_from(live: int) -> int:
    """Where the clustered padding begins, if that many positions are computed."""
    return -(-live // POOL_EVERY) * POOL_EVERY


class Padding:
    def __init__(self, folder: Path) -> None:
        # Memory-mapped, so that workers share one copy and short turns read only their part of it.
        self._means, self._pooled, self._sizes = (
            np.load(folder / f"{name}.npy", mmap_mode="r").view(np.ndarray) for name in ("means", "pooled", "sizes")
        )

    def slots(self, first: int, start: int) -> tuple[np.ndarray, np.ndarray]:
        """New arrays with a slot for each position before `start`, and then for each cluster of the later padding.

        Returns:
            The keys and values, of shape (attentions, 2, heads, slots, width). The slots before `first` are left for
            the caller to fill. And the bias, of shape (attentions, heads, 1, slots), which for a cluster is the
            logarithm of its size, so that it draws as much attention as its members would.
        """
        attentions, _, heads, _, width = self._means.shape
        count = start + (CENTRES if start in POOL_STARTS else 0)
        memory = np.empty((attentions, 2, heads, count, width), np.float32)
        bias = np.zeros((attentions, heads, 1, count), np.float32)
        memory[..., first:start, :] = self._means[..., first:start, :]
        if start in POOL_STARTS:
            memory[..., start:, :] = self._pooled[POOL_STARTS.index(start)]
            bias[..., 0, start:] = np.log(np.maximum(self._sizes[POOL_STARTS.index(start)], 1e-30))
        return memory, bias
