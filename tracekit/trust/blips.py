"""Remove the blips from a turn's speech: clicks, breaths and hums that the VAD took for speech."""

from collections.abc import Sequence
from dataclasses import replace

from tracekit.defaults import DELAY_MS
from tracekit.traces import Span, Trace
from tracekit.trust.spoken_text import SpokenText

LONGEST_BLIP_MS = 200
SHORTEST_WORD_MS = 100  # The VAD holds on to any real word for longer than this.
MOST_INVENTED_TOKENS = 4  # Whisper answers a noise with "Okay." or "Thanks for watching!", and not with a sentence.
LATE_TEXT_MS = 300  # One word of a lagging recognizer may be this much later than the others.


def stretches(speech: Sequence[Span]) -> list[list[Span]]:
    """The spans in groups that have a pause between them and none inside."""
    found: list[list[Span]] = []
    for span in speech:
        if found and span.start_ms - found[-1][-1].end_ms < DELAY_MS:
            found[-1].append(span)
        else:
            found.append([span])
    return found


def speech_ms(spans: Sequence[Span]) -> int:
    return sum(end_ms - start_ms for start_ms, end_ms in spans)


def has_marked_spans(trace: Trace) -> bool:
    """Whether the corpus itself marks the turn's pauses and its end, as eot-bench does. Those are never doubted."""
    return "silence_spans" in trace.extra


def adds_no_word(transcript: SpokenText, silence: Span) -> bool:
    """Whether the text was complete in a silence, so that the sound after it added nothing.

    A recognizer that lags is not complete yet, and so is never misjudged.
    """
    times_ms = (silence.end_ms, (silence.start_ms + silence.end_ms) // 2)  # Whisper's text flickers in a silence.
    return any(transcript.ends_as_final(transcript.at(time_ms)) for time_ms in times_ms)


def without_blips(trace: Trace, transcript: SpokenText) -> Trace:
    """Remove each sound that is short, stands between pauses and brings none of the final's words."""
    speech = trace.speech
    if not speech or min(end - start for start, end in speech) > LONGEST_BLIP_MS or has_marked_spans(trace):
        return trace
    groups = stretches(speech)
    is_short = [max(end - start for start, end in group) <= LONGEST_BLIP_MS for group in groups]
    if all(is_short) and _is_only_noise(trace, transcript):
        return replace(trace, speech=(), speech_end_ms=None, blips=speech)

    blips: list[Span] = []
    while len(groups) > 1 and is_short[len(groups) - 1]:
        if not adds_no_word(transcript, Span(groups[-2][-1].end_ms, groups[-1][0].start_ms)):
            break
        blips += groups.pop()
    if (lag_ms := _longest_lag_ms(transcript, groups)) is not None:
        for group, short in zip(groups[:-1], is_short, strict=False):
            if short and _brings_no_word(transcript, group, lag_ms):
                blips += group
    if not blips:
        return trace
    return replace(trace, speech=tuple(sorted(set(speech) - set(blips))), blips=tuple(sorted(blips)))


def _is_only_noise(trace: Trace, transcript: SpokenText) -> bool:
    """For a turn of short sounds alone: whether its final is empty or was made up for a noise.

    Spans from a log without audio may be the times of words, which can be very short.
    """
    if not transcript.final:
        return True
    if trace.audio is None or len(transcript.final) > MOST_INVENTED_TOKENS:
        return False
    if all(end - start <= SHORTEST_WORD_MS for start, end in trace.speech or ()):
        return True
    heard = [
        transcript.form(partial.text) for partial in trace.partials if partial.time_ms >= (trace.speech_end_ms or 0)
    ]
    return not transcript.may_lag and 2 * heard.count(transcript.final) < len(heard)  # A real word holds steady.


def _longest_lag_ms(transcript: SpokenText, groups: Sequence[Sequence[Span]]) -> int | None:
    """How long after a sound its words may arrive, judged at both ends of the turn. None if that cannot be told."""
    if not transcript.may_lag:
        return 0
    if transcript.first_text_ms is None or (complete_ms := transcript.first_with(len(transcript.final))) is None:
        return None
    at_start, at_end = transcript.first_text_ms - groups[0][0].end_ms, complete_ms - groups[-1][-1].end_ms
    return max(0, at_start, at_end) + LATE_TEXT_MS


def _brings_no_word(transcript: SpokenText, sound: Sequence[Span], lag_ms: int) -> bool:
    end_ms = sound[-1].end_ms
    after = transcript.at(end_ms + lag_ms) if transcript.may_lag else transcript.having_heard(end_ms, 0)
    before = transcript.at(sound[0].start_ms)
    return after is not None and transcript.kept_tokens(after) <= transcript.kept_tokens(before)
