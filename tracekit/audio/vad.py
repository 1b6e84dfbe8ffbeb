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
FRESH_AFTER_FRAMES = 64  # About 2 s.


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
        self._frames, self._unread = 0, np.zeros(CONTEXT, np.float32)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._h = self._c = np.zeros((1, 1, 128), np.float32)
        self._unread[:CONTEXT], self._fresh_at = 0, self._frames

    def _most_frames(self) -> int:
        """How many frames the next call of the model may take."""
        return FRAMES_PER_CALL

    def feed(self, samples: np.ndarray) -> None:
        self._unread = np.concatenate([self._unread, samples], dtype=np.float32)
        while count := min((len(self._unread) - CONTEXT) // FRAME, self._most_frames()):
            frames = np.lib.stride_tricks.sliding_window_view(self._unread, CONTEXT + FRAME)[::FRAME][:count]
            inputs = {"input": np.ascontiguousarray(frames), "h": self._h, "c": self._c}
            probabilities, self._h, self._c = _silero().run(None, inputs)
            self._unread = self._unread[count * FRAME :]
            for probability in probabilities.ravel().tolist():
                self._advance(probability)

    def _advance(self, probability: float) -> None:
        start_ms, self._frames = self._frames * FRAME_MS, self._frames + 1
        self.probabilities.append(probability)
        self.speaking = probability >= (OFF if self.speaking else ON)
        if self.speaking:
            joins = self.spans and start_ms - self.spans[-1].end_ms < SHORTEST_GAP_MS
            self.spans.append(Span(self.spans.pop().start_ms if joins else start_ms, start_ms + FRAME_MS))


class ManyTurnsVoiceDetector(VoiceDetector):
    """For a whole call or dictation. It starts afresh in each long silence, as an app's detector does at each turn.

    One that runs on from turn to turn misses 3 to 5% of the speech, and so finds pauses that the app would not.
    """

    def _most_frames(self) -> int:
        quiet_from = max(self._fresh_at, self.spans[-1].end_ms // FRAME_MS if self.spans else 0)
        if self._frames == quiet_from + FRESH_AFTER_FRAMES:
            self._start_afresh()
            quiet_from = self._frames
        return quiet_from + FRESH_AFTER_FRAMES - self._frames


def find_speech(samples: np.ndarray) -> tuple[Span, ...]:
    """The spans of speech in 16 kHz mono audio."""
    detector = VoiceDetector()
    detector.feed(samples)
    return tuple(detector.spans)
