"""Probabilities by detector and input, so that only new inputs cost a model call."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tracekit.errors import TracekitError
from tracekit.storage.trace_store import read_parquet, write_parquet
from tracekit.util.progress import progress

FORMAT_VERSION = 1
SAVE_EVERY_S = 60


def input_keys(inputs: Iterable[object]) -> np.ndarray:
    digests = (hashlib.blake2b(repr(value).encode(), digest_size=8).digest() for value in inputs)
    return np.frombuffer(b"".join(digests), np.int64)


class ProbabilityCache:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder  # None keeps nothing.

    def _read(self, fingerprint: str) -> tuple[np.ndarray, np.ndarray]:
        if self.folder and fingerprint:
            with suppress(TracekitError):  # Missing or damaged: it is only a cache.
                table = read_parquet(self.folder / f"{fingerprint}.parquet", FORMAT_VERSION)[0]
                return table["key"].to_numpy(), table["probability"].to_numpy()
        return np.zeros(0, np.int64), np.zeros(0)

    def store(self, fingerprint: str, keys: np.ndarray, probabilities: np.ndarray) -> None:
        if self.folder and fingerprint:
            known_keys, known = self._read(fingerprint)
            merged, first = np.unique(np.concatenate([keys, known_keys]), return_index=True)
            table = pa.table({"key": merged, "probability": np.concatenate([probabilities, known])[first]})
            write_parquet(table, self.folder / f"{fingerprint}.parquet", {"format_version": FORMAT_VERSION})

    def answers(
        self, detector: Any, keys: np.ndarray, compute: Callable[[Sequence[int]], np.ndarray], batch: int
    ) -> np.ndarray:
        """A probability for each key. `compute` gets the positions of new keys, in order, a batch at a time."""
        distinct, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        known_keys, known = self._read(detector.fingerprint)
        place = np.searchsorted(known_keys, distinct)
        found = np.where(np.append(known_keys, 0)[place] == distinct, np.append(known, np.nan)[place], np.nan)
        missing = np.flatnonzero(np.isnan(found))
        missing, saved = missing[np.argsort(first[missing])], time.monotonic()
        with progress(f"Asking {detector.name}", len(missing)) as advance:
            for start in range(0, len(missing), batch):
                chunk = missing[start : start + batch]
                found[chunk] = compute(first[chunk].tolist())
                advance(len(chunk))
                if start + batch >= len(missing) or time.monotonic() - saved > SAVE_EVERY_S:
                    self.store(detector.fingerprint, distinct[~np.isnan(found)], found[~np.isnan(found)])
                    saved = time.monotonic()
        return found[inverse]
