"""Whisper as a streaming recognizer: decoding a window at each step, limiting tokens, and joining windows' texts."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS
from tracekit.languages import language_code
from tracekit.recognizers.whisper.sections import Section, SectionText, cut_sections, partial_text
from tracekit.recognizers.whisper.window import Window
from tracekit.text import join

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
        self.cap_hits = 0
        self._window = Window(self._vad)
        self._committed = self._committed_final = ""
        self._partial.reset()

    @property
    def stream_start_ms(self) -> int | None:
        return self._window.stream_start_ms

    def feed(self, samples: np.ndarray) -> str | None:
        self._add(samples)
        newest = self._decode(self._partial, self._window.samples) if self._window.is_open else None
        return partial_text(self._committed, newest)

    def finish(self) -> str:
        last = self._decode(self._final, self._window.samples) if self._window.is_open else ""
        return join(self._committed_final, last)

    def cut_sections(self, steps: Iterable[np.ndarray], language: str) -> list[Section]:
        """Start a turn that would be fed in these steps, and divide the work on it without decoding anything."""
        self.reset(language)
        return cut_sections(self._window, steps, language)

    def decode_section(self, section: Section, report: Callable[[float], None]) -> SectionText:
        """Decode one section as `feed` and `finish` would. `report` is called with the share that is done."""
        self.reset(section.language)
        partials, samples = [], section.samples[:0]
        for index, length in enumerate(section.lengths):
            report(index / len(section.lengths))
            samples = section.samples[: length or 0]
            partials.append(None if length is None else self._decode(self._partial, samples))
        if section.cut is None:
            return SectionText(partials, "", self._decode(self._final, samples), self.cap_hits)
        self._commit(section.samples[: section.cut])
        return SectionText(partials, self._committed, self._committed_final, self.cap_hits)

    def _add(self, samples: np.ndarray) -> None:
        for overfull, cut in self._window.feed(samples):
            self._commit(overfull[:cut])

    def _commit(self, samples: np.ndarray) -> None:
        """Decode the audio before a cut for the last time, and keep its text."""
        self._committed = join(self._committed, self._decode(self._partial, samples))
        self._committed_final = join(self._committed_final, self._decode(self._final, samples))
        self._partial.reset()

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
