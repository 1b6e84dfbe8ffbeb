"""Whisper as a streaming recognizer: waiting for speech, limiting tokens, and handling turns longer than 30 s."""

from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS
from tracekit.audio.vad import FRAME_MS, VoiceDetector
from tracekit.defaults import DELAY_MS
from tracekit.languages import language_code
from tracekit.text import join

WINDOW_MS = 30_000
LEAD_IN_MS = 300  # Silero notices a soft first sound late.
SHORTEST_COMMIT_MS = 10_000
LANGUAGE_SETTLES_MS = 3000  # A language detected on this much audio is kept for the rest of the turn.
MOST_TOKENS = 224  # Whisper's own limit for one window.


class Decoded(NamedTuple):
    text: str
    capped: bool  # Whether decoding stopped at `token_cap`.


class Decoder(Protocol):
    def decode(self, samples: np.ndarray, language: str) -> Decoded:
        """Transcribe up to 30 s in at most `token_cap` tokens."""

    def reset(self) -> None:
        """Forget earlier calls, because the next audio does not continue theirs."""


class FinalDecoder(Decoder, Protocol):
    def language_probabilities(self, samples: np.ndarray) -> dict[str, float]: ...


def token_cap(samples: int, language: str) -> int:
    """The most tokens to decode for that many samples, which stops Whisper when it loops.

    It is more than anyone says in that time. Languages other than English need more tokens for each word.
    """
    return min(MOST_TOKENS, 16 + (10 if language == "en" else 24) * samples // SAMPLE_RATE)


class WhisperStream:
    """A recognizer that decodes all the audio so far at every `feed`.

    Args:
        partial: Decodes the partials.
        final: Decodes the finished turn, and detects the language.
        vad: Whether to start decoding only when the VAD finds speech.
    """

    def __init__(self, partial: Decoder, final: FinalDecoder, vad: bool = True) -> None:
        self._partial, self._final, self._vad = partial, final, vad
        self.language_probabilities = final.language_probabilities
        self.reset(None)

    def reset(self, language: str | None) -> None:
        self.language = language_code(language)
        self.stream_start_ms = None if self._vad else 0
        self.cap_hits = 0
        self._voice = VoiceDetector()
        self._window, self._start_ms = np.zeros(0, np.float32), 0
        self._open = not self._vad
        self._committed = self._committed_final = ""
        self._partial.reset()

    def feed(self, samples: np.ndarray) -> str | None:
        self._voice.feed(samples)
        self._window = np.concatenate([self._window, samples], dtype=np.float32)
        self._open_at_speech()
        while self._open and len(self._window) > WINDOW_MS * SAMPLES_PER_MS:
            self._commit(self._cut_ms())
        if not self._open:
            return self._committed or None
        return join(self._committed, self._decode(self._partial, self._window))

    def finish(self) -> str:
        last = self._decode(self._final, self._window) if self._open else ""
        return join(self._committed_final, last)

    def _open_at_speech(self) -> None:
        """Drop the silence before the next speech, for which Whisper would invent words, and then start decoding."""
        if self._open:
            return
        starts = [span.start_ms for span in self._voice.spans if span.end_ms > self._start_ms]
        heard_ms = len(self._voice.probabilities) * FRAME_MS
        self._drop_before((starts[0] if starts else heard_ms) - LEAD_IN_MS)
        self._open = bool(starts)
        if self._open and self.stream_start_ms is None:
            self.stream_start_ms = self._start_ms

    def _drop_before(self, time_ms: int) -> None:
        if time_ms > self._start_ms:
            self._window = self._window[(time_ms - self._start_ms) * SAMPLES_PER_MS :]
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

    def _commit(self, cut_ms: int) -> None:
        """Decode the audio before the cut for the last time, keep its text and drop it from the window."""
        samples = self._window[: (cut_ms - self._start_ms) * SAMPLES_PER_MS]
        self._committed = join(self._committed, self._decode(self._partial, samples))
        self._committed_final = join(self._committed_final, self._decode(self._final, samples))
        self._partial.reset()
        self._drop_before(cut_ms)
        self._open = not self._vad
        self._open_at_speech()

    def _decode(self, decoder: Decoder, samples: np.ndarray) -> str:
        if not len(samples):
            return ""
        probabilities = {self.language: 1.0} if self.language else self.language_probabilities(samples)
        language = max(probabilities, key=lambda code: probabilities[code])
        if len(samples) >= LANGUAGE_SETTLES_MS * SAMPLES_PER_MS:
            self.language = language
        text, capped = decoder.decode(samples, language)
        self.cap_hits += capped
        return text
