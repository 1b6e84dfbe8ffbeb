"""Which audio Whisper decodes: a window that opens at speech, and is cut at a pause when it passes 30 s."""

from itertools import pairwise

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.vad import FRAME_MS, VoiceDetector
from tracekit.defaults import DELAY_MS

WINDOW_MS = 30_000
LEAD_IN_MS = 300  # Silero notices a soft first sound late.
SHORTEST_COMMIT_MS = 10_000


class Window:
    """The newest audio of one turn. It depends on the sound alone, never on a decoded text.

    Args:
        vad: Whether to open only when the VAD finds speech.

    Attributes:
        samples: The audio since the last cut, or since speech began after it.
        is_open: Whether `samples` should be decoded.
        stream_start_ms: Where the window first opened, or None before that.
    """

    def __init__(self, vad: bool) -> None:
        self.samples, self.is_open = np.zeros(0, np.float32), not vad
        self.stream_start_ms = None if vad else 0
        self._vad, self._voice, self._start_ms = vad, VoiceDetector(), 0

    def feed(self, samples: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """Add audio. For each cut that it causes, return the overfull window and the cut's place in it."""
        self._voice.feed(samples)
        self.samples = np.concatenate([self.samples, samples], dtype=np.float32)
        self._open_at_speech()
        cuts = []
        while self.is_open and len(self.samples) > WINDOW_MS * SAMPLES_PER_MS:
            cut_ms = self._cut_ms()
            cuts.append((self.samples, (cut_ms - self._start_ms) * SAMPLES_PER_MS))
            self._drop_before(cut_ms)
            self.is_open = not self._vad
            self._open_at_speech()
        return cuts

    def _open_at_speech(self) -> None:
        """Drop the silence before the next speech, for which Whisper would invent words, and then start decoding."""
        if self.is_open:
            return
        starts = [span.start_ms for span in self._voice.spans if span.end_ms > self._start_ms]
        heard_ms = len(self._voice.probabilities) * FRAME_MS
        self._drop_before((starts[0] if starts else heard_ms) - LEAD_IN_MS)
        self.is_open = bool(starts)
        if self.is_open and self.stream_start_ms is None:
            self.stream_start_ms = self._start_ms

    def _drop_before(self, time_ms: int) -> None:
        if time_ms > self._start_ms:
            self.samples = self.samples[(time_ms - self._start_ms) * SAMPLES_PER_MS :]
            self._start_ms = time_ms

    def _cut_ms(self) -> int:
        """Where to cut a full window: the middle of its last pause or, with no pause, its least speech-like frame."""
        earliest, latest = self._start_ms + SHORTEST_COMMIT_MS, self._start_ms + WINDOW_MS
        edges = [edge for span in self._voice.spans for edge in span if self._start_ms < edge]
        ends = {span.end_ms for span in self._voice.spans}
        gaps = [(a, min(b, latest)) for a, b in pairwise([*edges, latest]) if a in ends]
        for start, end in reversed(gaps):
            if end - start >= DELAY_MS and end > earliest:
                return max(earliest, (start + end) // 2)
        first = earliest // FRAME_MS
        return (first + int(np.argmin(self._voice.probabilities[first : latest // FRAME_MS]))) * FRAME_MS
