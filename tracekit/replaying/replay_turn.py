"""Replay one turn. Local workers, shards and Ray actors all run this same code."""

import time
from dataclasses import dataclass, replace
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
from tracekit.replaying.language_detection import turn_language
from tracekit.text import words
from tracekit.traces import Clip, Message, Partial, Span, Trace

REAL_TIME_FRAME = 20 * SAMPLES_PER_MS
CONNECTION_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Failure:
    """A turn could not be replayed. The others go on."""

    reason: str


Outcome = Trace | Failure | RecognizerUnusable  # What a worker sends back for a turn.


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


def _stream(recognizer: Recognizer, samples: np.ndarray, times: list[int]) -> tuple[Partial, ...]:
    partials, agreement, fed = [], LocalAgreement(), 0
    for time_ms in times:
        # A copy, because a view would let a plug-in reach the audio that is still to come.
        text = recognizer.feed(samples[fed : time_ms * SAMPLES_PER_MS].copy())
        fed = time_ms * SAMPLES_PER_MS
        if text is not None:
            partials.append(Partial(time_ms, _checked(text), _checked(agreement.after(recognizer, text))))
    if fed < len(samples):
        recognizer.feed(samples[fed:].copy())  # The rest is shorter than a step, so it counts only for the final.
    return tuple(partials)


def _stream_in_real_time(recognizer: Any, samples: np.ndarray) -> tuple[Partial, ...]:
    """Send each frame when a microphone would deliver it. Results that arrive after the last one are not partials."""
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
    """Transcribe what the agent said before the turn."""
    said = _recognize(recognizer, language, load_audio(other_side), [])[1].strip()
    return (Message("assistant", said),) if said else ()


def replay_turn(turn: Turn, recognizer: Recognizer, settings: ReplaySettings) -> Trace:
    """Feed one turn to the recognizer. The trace still lacks the corpus's metadata, such as the speaker."""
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
        # If the recognizer found words where the VAD found no speech, the times of the speech are unknown.
        speech=None if not speech and words(final) else speech,
        language=language,
        context=context,
        stream_start_ms=getattr(recognizer, "stream_start_ms", None if speech else 0),
        cap_hits=getattr(recognizer, "cap_hits", 0),
    )


def try_replay_turn(turn: Turn, recognizer: Recognizer, settings: ReplaySettings) -> Outcome:
    """Like `replay_turn`, but errors are returned, so that a worker can send them to the main process."""
    try:
        return replay_turn(turn, recognizer, settings)
    except RecognizerUnusable as error:
        return error
    except Exception as error:
        return Failure(one_line(error))
