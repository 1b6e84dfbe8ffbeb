"""The reasons for which a turn is set aside: its words and its speech disagree, and no repair is plain."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from tracekit.spoken import count_words
from tracekit.text import is_looping, shared_prefix
from tracekit.traces import Span, Trace
from tracekit.trust.blips import SHORTEST_WORD_MS, adds_no_word, has_marked_spans, speech_ms, stretches
from tracekit.trust.spoken_text import SpokenText, share_within, size

# Each reason's name in JSON, and how it is put to the user.
REASONS = {
    "text_restarts": "the text starts again",
    "lost_phrase": "the final lost a phrase",
    "invented_phrase": "the final invented a phrase",
    "wordless_end": "the last sound added no word",
    "speech_after_end": "the speech goes on past its found end",
}

PHRASE_WORDS = 3  # Any recognizer drops, adds or holds back a word or two.
PHRASE_LETTERS = 9
FIRST_LETTERS = 6  # Two texts that begin with this many equal characters are versions of the same text.
SAME_TEXT = 0.85  # A text that shares this much of its letters with another is a version of it.
SETTLED_MS = 500  # Text that has not changed for this long after the speech is not merely late.
FIRST_WORD_MS = 300  # About how long a word takes to say.
WORDLESS_SPEECH_MS = 2000  # Nobody draws out one word for this long.
# Letters for each second of the speech that the VAD found. In read and prompted speech, 99% of turns are below 18.
# The times of words in a log are tighter than a VAD's spans, so without audio a high rate alone is not held against it.
FAST_SPEECH, IMPOSSIBLE_SPEECH = 20, 25
VAD_MISSES_MS = 200  # The VAD may miss this much of a turn at its edges, which matters in a short one.


def reason_to_set_aside(trace: Trace, transcript: SpokenText) -> str | None:
    """One of `REASONS`, or None if the turn can be trusted.

    An empty or looping final is no reason here. It gives no labels, but the turn's pauses and end are still right.
    """
    if not transcript.final or not trace.partials:
        return None
    reason = None
    if _starts_again(trace, transcript):
        reason = "text_restarts"
    elif _loses_phrase(trace, transcript):
        reason = "lost_phrase"
    elif trace.speech_end_ms is not None and not has_marked_spans(trace):
        reason = _too_few_words(trace, transcript) or _too_many_words(trace, transcript, trace.speech_end_ms)
    return None if reason is None or is_looping(transcript.final) else reason


def _is_phrase_longer(longer: Sequence[str], shorter: Sequence[str]) -> bool:
    """Whether a text has a phrase more than another, both in words and in letters. Respelling changes only one."""
    return count_words(longer) - count_words(shorter) >= PHRASE_WORDS and size(longer) - size(shorter) >= PHRASE_LETTERS


def _starts_again(trace: Trace, transcript: SpokenText) -> bool:
    """Whether the text drops what it had built up, and goes on from nothing to the end of the turn.

    That is what a log holds whose recognizer closed a segment in a pause. A replayed Whisper has no segments.
    """
    if not transcript.may_lag:
        return False
    changes = [next(repeats) for text, repeats in groupby(trace.partials, attrgetter("text")) if text]
    for index, (partial, following) in enumerate(pairwise(changes)):
        if len(following.text) >= len(partial.text) or following.text[:FIRST_LETTERS] == partial.text[:FIRST_LETTERS]:
            continue
        dropped, new, last = (transcript.form(each.text) for each in (partial, following, changes[-1]))
        earlier = transcript.form(changes[index - 1].text) if index else []
        # A wrong guess is replaced soon, and by a text of about its own length.
        has_stood = following.time_ms - partial.time_ms >= 2 * SETTLED_MS
        has_grown = len(earlier) > 1 and dropped[: len(earlier)] == earlier
        is_no_guess = has_stood or (has_grown and 2 * size(new) <= size(dropped))
        if is_no_guess and last[:1] == new[:1] and _is_phrase_missing(dropped, last):
            return True
    return False


def _is_phrase_missing(phrase: list[str], text: list[str]) -> bool:
    """Whether a text has hardly any of a phrase's words, and does not begin with another spelling of it either."""
    if not _is_phrase_longer(phrase, []) or is_looping(phrase):
        return False
    return 3 * len(set(phrase) & set(text)) <= len(set(phrase)) and share_within(phrase, text[: len(phrase)]) < 0.5


def _loses_phrase(trace: Trace, transcript: SpokenText) -> bool:
    """Whether two partials in a row agree on a phrase more than the final has."""
    longer_than = len(trace.final) + PHRASE_WORDS  # In characters. It spares nearly all partials the comparison.
    for first, second in pairwise(trace.partials):
        if len(first.text) > longer_than and len(second.text) > longer_than:
            earlier, later = transcript.form(first.text), transcript.form(second.text)
            is_last, agreed = second is trace.partials[-1], later[: shared_prefix(earlier, later)]
            if is_last and agreed == earlier:  # No partial is left to confirm the words that the last one adds.
                agreed = later
            if not _is_phrase_longer(agreed, transcript.final) or is_looping(later):
                continue
            # A final that says something else altogether may have corrected an early guess.
            if is_last or share_within(transcript.final, agreed) >= SAME_TEXT:
                return True
    return False


def _too_few_words(trace: Trace, transcript: SpokenText) -> str | None:
    """Whether the speech went on after the text was complete."""
    if not trace.speech:
        return None
    *earlier, last = stretches(trace.speech)
    if earlier and adds_no_word(transcript, Span(earlier[-1][-1].end_ms, last[0].start_ms)):
        return "wordless_end"
    if earlier and trace.audio and speech_ms(last) <= SHORTEST_WORD_MS:  # The text grew, but this was no word.
        return "wordless_end"
    since_ms = last[-1].end_ms - WORDLESS_SPEECH_MS
    if since_ms > last[0].start_ms and transcript.ends_as_final(transcript.at(since_ms)):
        return "lost_phrase"
    return None


def _too_many_words(trace: Trace, transcript: SpokenText, end_ms: int) -> str | None:
    """Whether words came after the end of speech, and the recognizer's lag does not explain them."""
    at_end = transcript.having_heard(end_ms, 0)
    if at_end is None or not (late := transcript.rest_after(at_end)):
        return None
    last_ms, last = trace.partials[-1].time_ms, transcript.form(trace.partials[-1].text)
    lag_ms, pace = _lag_ms(trace, transcript), _letters_per_second(trace, transcript, end_ms)
    if last and _final_adds_phrase(transcript, last):
        has_settled = last_ms >= end_ms + max(lag_ms, SETTLED_MS) and transcript.at(last_ms - SETTLED_MS) == last
        if has_settled or pace > IMPOSSIBLE_SPEECH:
            return "invented_phrase"
    caught_up = transcript.having_heard(end_ms, lag_ms)
    if caught_up is not None and transcript.rest_after(caught_up):
        # A lag can grow during a turn, so late words alone prove nothing. There must also be too many for the speech.
        if _final_adds_phrase(transcript, caught_up) and (pace > FAST_SPEECH or not transcript.may_lag):
            return "speech_after_end"
        if trace.audio and pace > FAST_SPEECH and len(last) > len(caught_up):
            return "speech_after_end"
    return "speech_after_end" if trace.audio and pace > IMPOSSIBLE_SPEECH and count_words(late) > 1 else None


def _final_adds_phrase(transcript: SpokenText, said: list[str]) -> bool:
    """Whether the final is the partial and then a phrase more, and not a new guess at the same speech."""
    return (
        count_words(transcript.rest_after(said)) >= PHRASE_WORDS
        and _is_phrase_longer(transcript.final, said)
        and (not said or share_within(said, transcript.final) >= SAME_TEXT)
    )


def _lag_ms(trace: Trace, transcript: SpokenText) -> int:
    """How late the text is, going by the wait for its first word."""
    if not transcript.may_lag or transcript.first_text_ms is None:
        return 0
    return max(0, transcript.first_text_ms - (trace.speech[0].start_ms if trace.speech else FIRST_WORD_MS))


def _letters_per_second(trace: Trace, transcript: SpokenText, end_ms: int) -> float:
    """How fast the final must have been spoken, if the speech that was found is all there was."""
    length_ms = speech_ms(trace.speech) if trace.speech else end_ms
    return 1000 * sum(map(len, transcript.final)) / (max(0, length_ms) + VAD_MISSES_MS)
