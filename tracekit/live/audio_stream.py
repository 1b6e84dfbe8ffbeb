"""One turn's live audio: its clock, its voice detector and its last seconds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.resampling import LiveResampler
from tracekit.audio.vad import FRAME, FRAME_MS, VoiceDetector
from tracekit.detectors.moment import ReadAudio
from tracekit.errors import TracekitError, require_range

KEPT_MS = 9000  # More than any member listens to.
LOUDEST = 16.0  # Decoders overshoot 1 a little. Floats beyond this are 16-bit values that were never scaled.


def to_float(samples: Any) -> np.ndarray:
    """Mono float32 from floats, from int16, or from the bytes of little-endian int16."""
    if isinstance(samples, bytes | bytearray) or (isinstance(samples, memoryview) and samples.itemsize == 1):
        if len(samples := bytes(samples)) % 2:
            raise TracekitError(f"feed takes whole 16-bit samples, and {len(samples)} bytes end in half of one.")
        samples = np.frombuffer(samples, "<i2")
    array = np.asarray(samples)
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim != 1:
        raise TracekitError(f"feed takes mono audio, and these samples have the shape {array.shape}. Pass one channel.")
    if array.dtype.kind == "i" and array.dtype.itemsize == 2:
        return array / np.float32(32768)
    if array.dtype.kind != "f":
        raise TracekitError(f"feed takes float or int16 samples, not {array.dtype}.")
    if not (peak := np.abs(array).max(initial=0)) <= LOUDEST:
        raise TracekitError(f"feed takes floats from -1 to 1, and was given {peak:g}. Pass 16-bit values as int16.")
    return array.astype(np.float32, copy=False)


class AudioStream:
    """Times are in ms from the turn's first sample."""

    def __init__(self, sample_rate: int) -> None:
        require_range("sample_rate", sample_rate, 4000, 384_000)
        self._resampler, self._voice = LiveResampler(int(sample_rate)), VoiceDetector()
        self.sample_rate, self._fed = sample_rate, 0
        self._unframed = np.zeros(0, np.float32)
        self._frames: list[np.ndarray] = []  # The newest ones.
        self._framed_ms = 0

    @property
    def fed_ms(self) -> int:
        return int(self._fed * 1000 // self.sample_rate)

    def add(self, samples: np.ndarray) -> None:
        self._fed += len(samples)
        self._unframed = np.concatenate([self._unframed, self._resampler.resample(samples)])

    def frames(self) -> Iterator[tuple[int, bool]]:
        """The start of each new frame of the voice detector, and whether it holds speech."""
        while len(self._unframed) >= FRAME:
            frame, self._unframed = self._unframed[:FRAME].copy(), self._unframed[FRAME:]
            self._voice.feed(frame)
            self._frames.append(frame)
            del self._frames[: -KEPT_MS // FRAME_MS]
            self._framed_ms += FRAME_MS
            yield self._framed_ms - FRAME_MS, self._voice.speaking

    def snapshot(self) -> ReadAudio:
        """A reader of the last seconds, which another thread may use while the stream goes on."""
        samples, first_ms = np.concatenate(self._frames), self._framed_ms - len(self._frames) * FRAME_MS
        return lambda start, end: samples[max(0, start - first_ms) * SAMPLES_PER_MS : (end - first_ms) * SAMPLES_PER_MS]
