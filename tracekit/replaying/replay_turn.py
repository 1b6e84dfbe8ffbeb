"""Replay one turn. Local workers, shards and clusters all call `replay_turn`."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS, load_audio
from tracekit.corpus.one_turn_checks import load_turn
from tracekit.corpus.turn import Turn
from tracekit.defaults import DELAY_MS, MAX_TEXT_CHARS
from tracekit.errors import TracekitError
from tracekit.languages import language_code
from tracekit.recognizers.base import ConnectionLost, Recognizer, ReplaySettings
from tracekit.recognizers.stable import Agreement
from tracekit.replaying.language import turn_language
from tracekit.text import words
from tracekit.traces import Clip, Message, Partial, Span, Trace

REAL_TIME_FRAME = 20 * SAMPLES_PER_MS
CONNECTION_ATTEMPTS = 3


def step_times(speech: tuple[Span, ...], end_ms: int, settings: ReplaySettings) -> list[int]:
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
    return text.encode(errors="replace").decode()  # Half a character cannot be stored.


def _stream(recognizer: Recognizer, samples: np.ndarray, times: list[int]) -> tuple[Partial, ...]:
    partials, agreement, fed = [], Agreement(), 0
    for time_ms in times:
        # A copy, because a view would let a plug-in reach the audio that is still to come.
        text = recognizer.feed(samples[fed : time_ms * SAMPLES_PER_MS].copy())
        fed = time_ms * SAMPLES_PER_MS
        if text is not None:
            partials.append(Partial(time_ms, _checked(text), _checked(agreement.after(recognizer, text))))
    if fed < len(samples):
        recognizer.feed(samples[fed:].copy())  # Less than a step: only the final hears it.
    return tuple(partials)


def _stream_in_real_time(recognizer: Any, samples: np.ndarray) -> tuple[Partial, ...]:
    """Each frame goes when a microphone would have it. What arrives after the last is no partial."""
    started = time.monotonic()
    for first in range(0, len(samples), REAL_TIME_FRAME):
        frame = samples[first : first + REAL_TIME_FRAME].copy()
        time.sleep(max(0, started + (first + len(frame)) / SAMPLE_RATE - time.monotonic()))
        recognizer.feed(frame)
    return tuple(
        Partial(max(0, round((arrived - started) * 1000)), _checked(text), _checked(stable))
        for arrived, text, stable in list(recognizer.arrivals)
    )


def _recognize(
    recognizer: Recognizer, language: str | None, samples: np.ndarray, times: list[int]
) -> tuple[tuple[Partial, ...], str]:
    """The partials and the final. After a lost connection the whole turn starts again."""
    for attempt in range(CONNECTION_ATTEMPTS):
        try:
            time.sleep(attempt)
            recognizer.reset(language)
            if hasattr(recognizer, "arrivals"):
                return _stream_in_real_time(recognizer, samples), _checked(recognizer.finish())
            return _stream(recognizer, samples, times), _checked(recognizer.finish())
        except ConnectionLost as error:
            reason = error
    raise TracekitError(f"the connection was lost on each of {CONNECTION_ATTEMPTS} tries ({reason}).")


def _context(other_side: Clip, recognizer: Recognizer, language: str | None) -> tuple[Message, ...]:
    said = _recognize(recognizer, language, load_audio(other_side), [])[1].strip()
    return (Message("assistant", said),) if said else ()


def replay_turn(turn: Turn, recognizer: Recognizer, settings: ReplaySettings) -> Trace:
    """What the recognizer emits for the turn. The caller adds what the corpus says of it."""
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
    partials, final = _recognize(recognizer, language, samples, times)
    return Trace(
        turn.id,
        partials,
        final,
        # Words where the voice detector heard none: there was speech, at times that we do not know.
        speech=None if not speech and words(final) else speech,
        language=language,
        context=context,
        stream_start_ms=getattr(recognizer, "stream_start_ms", None if speech else 0),
        cap_hits=getattr(recognizer, "cap_hits", 0),
    )
