"""The calibrated keys and values that stand in for the padding."""

from pathlib import Path

import numpy as np

from tracekit.recognizers.whisper.fast.growing_mel import POSITIONS

CENTRES = 48  # Clusters for each attention head.
POOL_EVERY = 50  # The padding is clustered from every 50th position on, once for each second of audio.
POOL_STARTS = range(POOL_EVERY, POSITIONS, POOL_EVERY)


class Padding:
    def __init__(self, folder: Path) -> None:
        # Memory-mapped, so that workers share one copy and short turns read only their part of it.
        self._means, self._pooled, self._sizes = (
            np.load(folder / f"{name}.npy", mmap_mode="r").view(np.ndarray) for name in ("means", "pooled", "sizes")
        )

    def after(self, live: int) -> list[np.ndarray]:
        """Keys, values and bias of each attention for the positions from `live` on.

        Positions up to the next of POOL_STARTS are given one by one, and the rest as clusters. The bias is the
        logarithm of a cluster's size, so that it draws as much attention as its members would.
        """
        pool = -(-live // POOL_EVERY) - 1
        memory = self._means[..., live : (pool + 1) * POOL_EVERY, :]
        bias = np.zeros((len(memory), memory.shape[2], memory.shape[3]), np.float32)
        if pool < len(POOL_STARTS):
            memory = np.concatenate([memory, self._pooled[pool]], axis=-2)
            bias = np.concatenate([bias, np.log(np.maximum(self._sizes[pool], 1e-30))], axis=-1)
        return [
            part
            for (keys, values), weights in zip(memory, bias, strict=True)
            for part in (keys.transpose(0, 2, 1), values, weights[:, None])
        ]
