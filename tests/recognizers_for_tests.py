"""Recognizers that take no time. Workers import this file, so it imports little."""

import ctypes
import os
import time
import zlib
from pathlib import Path

import numpy as np


class Loudness:
    """A word for each loud step, which differs with the sound. The environment asks for faults:

    CALLS is a folder where each worker leaves its process id. STALL_AFTER makes a worker hang on the turn
    after that many, for as long as CALLS/go is missing. A turn in the language "xx" crashes native code.
    """

    def __init__(self, prefix="w"):
        self.prefix, self.turns = prefix, 0
        self.calls = Path(os.environ["CALLS"]) if "CALLS" in os.environ else None
        if self.calls:
            (self.calls / f"built-{os.getpid()}").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))

    def reset(self, language):
        self.words, self.turns = [], self.turns + 1
        if language == "xx":
            ctypes.string_at(0)
        if self.turns == int(os.environ.get("STALL_AFTER", -1)) + 1:
            while not (self.calls / "go").exists():
                (self.calls / f"stalled-{os.getpid()}").touch()
                time.sleep(0.05)

    def feed(self, samples):
        if len(samples) and np.abs(samples).max() > 0.05:
            self.words.append(f"{self.prefix}{zlib.crc32(samples.tobytes()) % 1000}")
        return " ".join(self.words) or None

    def finish(self):
        return " ".join(self.words)


class Counter:
    """Says how many samples it has been given."""

    def reset(self, language):
        self.count = 0

    def feed(self, samples):
        assert samples.dtype == np.float32 and samples.ndim == 1
        self.count += len(samples)
        return str(self.count)

    def finish(self):
        return str(self.count)


class Slow(Counter):
    def feed(self, samples):
        time.sleep(0.1)
        return super().feed(samples)


class Faulty(Counter):
    def __init__(self, fault):
        self.fault = fault

    def feed(self, samples):
        print("chatter on standard output")
        return {"number": 7, "long": "a " * 60_000}[self.fault]


class NoFinish:
    reset = feed = print
