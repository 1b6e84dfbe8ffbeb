"""Replay one turn. Local workers, shards and Ray actors all run this same code."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, pairwise
from typing import Any

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS, load_audio
from tracekit.corpus.one_turn_checks import load_turn
from tracekit.corpus.turn import Turn
from tracekit.defaults import DELAY_MS, MAX_TEXT_CHARS
from tracekit.errors import TracekitError, one_line
from tracekit.languages import language_code
from tracekit.recognizers.base import ConnectionLost, Recognizer, RecognizerUnusable, ReplaySettings
from tracekit.recognizers.local_agreement import LocalAgreement
from tracekit.recognizers.whisper.sections import Section, SectionText, joined_partials
from tracekit.recognizers.whisper.streaming import WhisperStream
from tracekit.recognizers.whisper.window import WINDOW_MS
from tracekit.replaying.language_detection import turn_language
from tracekit.text import join, words
from tracekit.traces import Clip, Message, Partial, Span, Trace

REAL_TIME_FRAME = 20 * SAMPLES_PER_MS
CONNECTION_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Failure:
    """A turn could not be replayed. The others go on."""

    reason: str


@dataclass(frozen=True, slots=True)
class SplitTurn:
    """A long turn whose sections are still to be decoded, by whichever workers are free."""

    trace: Trace  # Without any text.
    times: list[int]
    sections: list[Section]

    def finish(self, texts: Sequence[SectionText]) -> Trace | Failure:
        """The trace that one worker would have made, given the text of each section."""
        try:
            partials = _partials(self.times, joined_partials(texts), None)
            final = _checked(reduce(join, (text.final for text in texts), ""))
        except TracekitError as error:
            return Failure(one_line(error))
        return _with_text(self.trace, partials, final, sum(text.cap_hits for text in texts))


Work = Turn | Section  # What a worker is sent,
Outcome = Trace | SplitTurn | SectionText | Failure | RecognizerUnusable  # and what it sends back.
Report = Callable[[float], None]  # Takes the share of a piece of work that is done.


def step_times(speech: tuple[Span, ...], end_ms: int, settings: ReplaySettings) -> list[int]:
    """The times at which to ask for a partial: each step and, with `pause_decode`, shortly into each silence."""
    times = set(range(settings.step_ms, end_ms + 1, settings.step_ms))
    if settings.pause_decode and speech:
        silences = zip((span.end_ms for span in speech), [*(span.start_ms for span in speech[1:]), end_ms], strict=True)
        times |= {start + DELAY_MS for start, end in silences if start + DELAY_MS <= end}
    return sorted(times)


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise TracekitError(f"the recognizer returned {type(text).__name__} in place of text.")
    if len(text) > MAX_TEXT_CHARS:
        raise TracekitError(f"the recognizer returned {len(text):,} characters; the limit is {MAX_TEXT_CHARS:,}.")
    return text.encode(errors="replace").decode()  # A lone surrogate cannot be stored as UTF-8.


def _steps(samples: np.ndarray, times: list[int], report: Report) -> Iterator[np.ndarray]:
    """The audio up to each time, and then any rest, which is shorter than a step and counts only for the final."""
    edges = [0, *(time_ms * SAMPLES_PER_MS for time_ms in times)]
    for start, end in pairwise(edges + [len(samples)] * (edges[-1] < len(samples))):
        report(start / len(samples))
        yield samples[start:end].copy()  # A view would let a plug-in reach the audio that is still to come.


def _partials(times: list[int], texts: Iterable[str | None], recognizer: Recognizer | None) -> tuple[Partial, ...]:
    """The partials, given the text at each time. A recognizer's own stable text is read after each."""
    agreement = LocalAgreement()
    return tuple(
        Partial(time_ms, _checked(text), _checked(agreement.after(recognizer, text)))
        for time_ms, text in zip(times, texts, strict=False)
        if text is not None
    )


def _stream(recognizer: Recognizer, samples: np.ndarray, times: list[int], report: Report) -> tuple[Partial, ...]:
    steps = _steps(samples, times, report)
    partials = _partials(times, map(recognizer.feed, islice(steps, len(times))), recognizer)
    for rest in steps:
        getattr(recognizer, "feed_without_partial", recognizer.feed)(rest)
    return partials


def _stream_in_real_time(recognizer: Any, samples: np.ndarray, report: Report) -> tuple[Partial, ...]:
    """Send each frame when a microphone would deliver it. Results that arrive after the last one are not partials."""
    started = time.monotonic()
    for first in range(0, len(samples), REAL_TIME_FRAME):
        frame = samples[first : first + REAL_TIME_FRAME].copy()
        time.sleep(max(0, started + (first + len(frame)) / SAMPLE_RATE - time.monotonic()))
        recognizer.feed(frame)
        report(first / len(samples))
    return tuple(
        Partial(max(0, round((arrived - started) * 1000)), _checked(text), _checked(stable))
        for arrived, text, stable in list(recognizer.arrivals)
    )


def unreported(share: float) -> None:
    """The `Report` for work whose progress nobody follows."""


def _recognize(
    recognizer: Recognizer, language: str | None, samples: np.ndarray, times: list[int], report: Report
) -> tuple[tuple[Partial, ...], str]:
    """The partials and the final. After a lost connection the whole turn starts again."""
    for attempt in range(CONNECTION_ATTEMPTS):
        try:
            time.sleep(attempt)
            recognizer.reset(language)
            if hasattr(recognizer, "arrivals"):
                return _stream_in_real_time(recognizer, samples, report), _checked(recognizer.finish())
            return _stream(recognizer, samples, times, report), _checked(recognizer.finish())
        except ConnectionLost as error:
            reason = error
    raise TracekitError(f"the connection was lost on each of {CONNECTION_ATTEMPTS} tries ({reason}).")


def _context(other_side: Clip, recognizer: Recognizer, language: str | None) -> tuple[Message, ...]:
    """Transcribe what the agent said before the turn."""
    said = _recognize(recognizer, language, load_audio(other_side), [], unreported)[1].strip()
    return (Message("assistant", said),) if said else ()


def _with_text(trace: Trace, partials: tuple[Partial, ...], final: str, cap_hits: int) -> Trace:
    # If the recognizer found words where the VAD found no speech, the times of the speech are unknown.
    speech = None if not trace.speech and words(final) else trace.speech
    return replace(trace, partials=partials, final=final, speech=speech, cap_hits=cap_hits)


def replay_turn(turn: Turn, recognizer: Recognizer, settings: ReplaySettings, report: Report) -> Trace | SplitTurn:
    """Feed one turn to the recognizer or, if it is longer than Whisper's window, divide it for the workers.

    The trace still lacks the corpus's metadata, such as the speaker.
    """
    samples, speech = load_turn(turn if settings.vad else replace(turn, speech=turn.speech or None))
    language = language_code(settings.language) or turn.language
    if settings.vad and not speech:
        return Trace(turn.id, (), "", speech=(), language=language)
    if settings.vad:
        length = (speech[-1].end_ms + settings.tail_ms) * SAMPLES_PER_MS
        samples = np.pad(samples[:length], (0, max(0, length - len(samples))))
    if language is None and hasattr(recognizer, "language_probabilities"):
        language = turn_language(recognizer, samples, speech, settings.main_language)
    context = _context(turn.other_side, recognizer, language) if turn.other_side else ()
    times = step_times(speech, len(samples) // SAMPLES_PER_MS, settings)
    trace = Trace(turn.id, (), "", speech=speech, language=language, context=context)
    if isinstance(recognizer, WhisperStream) and language and len(samples) > WINDOW_MS * SAMPLES_PER_MS:
        sections = recognizer.cut_sections(_steps(samples, times, unreported), language)
        return SplitTurn(replace(trace, stream_start_ms=recognizer.stream_start_ms), times, sections)
    partials, final = _recognize(recognizer, language, samples, times, report)
    trace = replace(trace, stream_start_ms=getattr(recognizer, "stream_start_ms", None if speech else 0))
    return _with_text(trace, partials, final, getattr(recognizer, "cap_hits", 0))


def try_replay(work: Work, recognizer: Any, settings: ReplaySettings, report: Report) -> Outcome:
    """Replay a turn or a section. Errors are returned, so that a worker can send them to the main process."""
    try:
        if isinstance(work, Section):
            return recognizer.decode_section(work, report)
        return replay_turn(work, recognizer, settings, report)
    except RecognizerUnusable as error:
        return error
    except Exception as error:
        return Failure(one_line(error))
