"""Voice activity detection with Silero on 32 ms frames. It is causal: no later audio affects a frame's result."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.traces import Span
from tracekit.util.onnx_graphs import open_session

MODEL_FILE = Path(__file__).with_name("silero") / "silero_vad_v6.onnx"
FRAME_MS = 32
FRAME = FRAME_MS * SAMPLES_PER_MS
CONTEXT = 64  # Samples of the previous frame that Silero reads with each frame.
ON, OFF = 0.5, 0.35  # Speech starts at the first probability, and ends below the second.
SHORTEST_GAP_MS = 100  # Spans with a shorter gap between them are merged.
FRAMES_PER_CALL = 1000


@cache
def _silero() -> Any:
    return open_session(MODEL_FILE, threads=1)


class VoiceDetector:
    """Finds the speech in a stream of 16 kHz mono audio, which `feed` takes in pieces of any size.

    Attributes:
        spans: The speech so far. While someone speaks, the last span ends at the newest frame.
        speaking: Whether the newest frame is speech.
        probabilities: Silero's probability of speech for each frame so far.
    """

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.speaking = False
        self.probabilities: list[float] = []
        self._unread = np.zeros(CONTEXT, np.float32)
        self._h = self._c = np.zeros((1, 1, 128), np.float32)

    def feed(self, samples: np.ndarray) -> None:
        self._unread = np.concatenate([self._unread, samples], dtype=np.float32)
        while count := min((len(self._unread) - CONTEXT) // FRAME, FRAMES_PER_CALL):
            frames = np.lib.stride_tricks.sliding_window_view(self._unread, CONTEXT + FRAME)[::FRAME][:count]
            inputs = {"input": np.ascontiguousarray(frames), "h": self._h, "c": self._c}
            probabilities, self._h, self._c = _silero().run(None, inputs)
            self._unread = self._unread[count * FRAME :]
            for probability in probabilities.ravel().tolist():
                self._advance(probability)

    def _advance(self, probability: float) -> None:
        start_ms = len(self.probabilities) * FRAME_MS
        self.probabilities.append(probability)
        self.speaking = probability >= (OFF if self.speaking else ON)
        if self.speaking:
            joins = self.spans and start_ms - self.spans[-1].end_ms < SHORTEST_GAP_MS
            self.spans.append(Span(self.spans.pop().start_ms if joins else start_ms, start_ms + FRAME_MS))


def find_speech(samples: np.ndarray) -> tuple[Span, ...]:
    """The spans of speech in 16 kHz mono audio."""
    detector = VoiceDetector()
    detector.feed(samples)
    return tuple(detector.spans)
