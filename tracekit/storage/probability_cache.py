"""Probabilities by the key of their question: a run's cache, and a detector's held-out answers."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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


class StoredAnswers(NamedTuple):
    keys: np.ndarray = np.zeros(0, np.int64)  # Sorted.
    probabilities: np.ndarray = np.zeros(0)

    @classmethod
    def read(cls, path: Path) -> "StoredAnswers":
        table = read_parquet(path, FORMAT_VERSION)[0]
        return cls(table["key"].to_numpy(), table["probability"].to_numpy())

    def write(self, path: Path) -> None:
        table = pa.table({"key": self.keys, "probability": self.probabilities})
        write_parquet(table, path, {"format_version": FORMAT_VERSION})

    def look_up(self, keys: np.ndarray) -> np.ndarray:
        """The probability for each key, or NaN."""
        place = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, 0)[place] == keys, np.append(self.probabilities, np.nan)[place], np.nan)

    def updated(self, keys: np.ndarray, probabilities: np.ndarray) -> "StoredAnswers":
        """These answers and the new ones that are not NaN. A new answer replaces an old one."""
        known = ~np.isnan(probabilities)
        merged, first = np.unique(np.concatenate([keys[known], self.keys]), return_index=True)
        return StoredAnswers(merged, np.concatenate([probabilities[known], self.probabilities])[first])


class ProbabilityCache:
    """Keeps answers in `folder`, so that only new questions cost a model call. With None it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def answers(
        self, name: str, fingerprint: str, keys: np.ndarray, compute: Callable[[Sequence[int]], np.ndarray], batch: int
    ) -> np.ndarray:
        """A probability for each key.

        Args:
            name: What the progress bar calls the model.
            fingerprint: Stands for the model. If it is empty, nothing is read or kept.
            keys: From `input_keys`.
            compute: Gets the positions of new keys, in order, and returns their probabilities.
            batch: The most positions in one call of `compute`.
        """
        path = self.folder / f"{fingerprint}.parquet" if self.folder and fingerprint else None
        distinct, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        found = _read(path).look_up(distinct)
        missing = np.flatnonzero(np.isnan(found))
        if not len(missing):
            return found[inverse]
        missing, saved = missing[np.argsort(first[missing])], time.monotonic()
        with progress(f"Asking {name}", len(missing)) as advance:
            for start in range(0, len(missing), batch):
                chunk = missing[start : start + batch]
                found[chunk] = compute(first[chunk].tolist())
                advance(len(chunk))
                if path and (start + batch >= len(missing) or time.monotonic() - saved > SAVE_EVERY_S):
                    _read(path).updated(distinct, found).write(path)
                    saved = time.monotonic()
        return found[inverse]


def _read(path: Path | None) -> StoredAnswers:
    if path:
        with suppress(TracekitError):  # It is missing or damaged, and only a cache.
            return StoredAnswers.read(path)
    return StoredAnswers()
