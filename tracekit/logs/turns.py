"""Find the turns in a service's log.

The service's own end-of-speech flags are the very guesses that a detector is to improve on, so they end no
turn here. Silence does, and the other side's speech, as the recording tells them or else the word times.
So do the agent's replies and new speaker labels in the log.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from tracekit.corpus.cutting import LEAD_MS, TRAIL_MS, Cutting, numbered
from tracekit.corpus.one_turn_checks import is_many_turns, overlap_ms
from tracekit.corpus.stretches import Stretch, contexts, exchanges, starts_of_turns
from tracekit.corpus.turn import Turn
from tracekit.defaults import LONGEST_PAUSE_MS
from tracekit.errors import TracekitError
from tracekit.logs.messages import Stream, read_stream
from tracekit.logs.recordings import Recordings
from tracekit.logs.segments import Segment, find_segments, has_final, play
from tracekit.traces import Span, Trace

SPLIT_AT_MS = 2000  # Longer than nearly all pauses, and shorter than nearly all replies.
STRADDLE_MS = 500
UNHEARD_MS = 400  # Speech after a log's last message. A voice detector and word times differ by less.

Group = tuple[list[Segment], list[Span]]  # One turn's segments, and its speech if a recording tells it.


class CutShort(NamedTuple):
    """A turn that is left out because its speech goes on after its log has ended."""

    cause: str


def _replies(stream: Stream) -> list[Stretch]:
    """What the agent said, each at the moment of its first message. A log does not tell how long it spoke."""
    replies: dict[Hashable, Stretch] = {}
    for _, _, time_ms, update in stream.updates:
        if update.by_agent:
            reply = replies.get(update.segment, Stretch(time_ms, time_ms))
            replies[update.segment] = reply._replace(text=update.text or reply.text)
    return list(replies.values())


def _sides(path: Path, stream: Stream, channel: int | None) -> tuple[list[Segment], list[Stretch]]:
    """The user's segments, and those of the log's other channels."""
    channels = sorted({item.update.channel for item in stream.updates})
    if len(channels) > 1 and channel not in channels:
        listed = " and ".join(map(str, channels))
        raise TracekitError(f"{path} has the channels {listed}. Pick the user's with --channel.")
    ours = channel if channel in channels else channels[0]
    other = [s.stretch for number in channels if number != ours for s in find_segments(path, stream, number)]
    return find_segments(path, stream, ours), sorted(other, key=lambda stretch: stretch.start_ms)


def _handovers(segments: list[Segment], replies: list[Stretch]) -> dict[int, str]:
    """The indices of the segments before which the log shows that someone else spoke, each with how it shows that."""
    reply_times = [reply.start_ms for reply in replies]
    found, speaker = {}, segments[0].last.speaker
    for index, (before, segment) in enumerate(pairwise(segments), 1):
        if bisect_left(reply_times, before.end_ms) < bisect_left(reply_times, segment.start_ms):
            found[index] = "the agent's reply"
        elif speaker and segment.last.speaker not in (None, speaker):
            found[index] = "a new speaker"
        speaker = segment.last.speaker or speaker  # Labels come and go.
    return found


def _split_at_ms(cutting: Cutting, has_other_side: bool) -> int:
    return cutting.split_at_ms or (LONGEST_PAUSE_MS if has_other_side else SPLIT_AT_MS)


def _rule(split_at_ms: int, source: str, has_other_side: bool, handovers: dict[int, str]) -> str:
    other_side = ["the other side's speech"] if has_other_side else []
    return ", or ".join([f"{split_at_ms} ms of silence {source}", *other_side, *sorted(set(handovers.values()))])


def _by_words(
    segments: list[Segment], other: list[Stretch], handovers: dict[int, str], is_timed: bool, cutting: Cutting
) -> tuple[list[Group], str]:
    if cutting.one_turn:
        return [(segments, [])], "the end of the log"
    user = [Stretch(segment.start_ms, segment.end_ms) for segment in segments]
    split_at_ms = _split_at_ms(cutting, bool(other))
    starts = {*starts_of_turns(user, other, split_at_ms), *handovers}
    has_word_times = any(segment.is_placed for segment in segments)
    rule = _rule(split_at_ms, "between words" if has_word_times else "between messages", bool(other), handovers)
    if not is_timed:  # The silence next to a segment that has no times is unknown.
        starts |= {i for i, (a, b) in enumerate(pairwise(segments), 1) if not (a.is_placed and b.is_placed)}
        rule = rule if has_word_times else "the service's own items, as the log has no audio times"
    return [(segments[first:last], []) for first, last in pairwise([*sorted(starts), len(segments)])], rule


def _by_speech(
    segments: list[Segment], speech: list[Span], other_speech: list[Span], handovers: dict[int, str], cutting: Cutting
) -> tuple[list[Group], str]:
    asked = cutting.split_at_ms or other_speech or handovers
    if cutting.one_turn or not (asked or is_many_turns(speech)):
        return [(segments, speech)], "the end of the recording"
    user, other = ([Stretch(*span) for span in spans] for spans in (speech, other_speech))
    split_at_ms = _split_at_ms(cutting, bool(other))
    starts = set(starts_of_turns(user, other, split_at_ms))
    middles = [(span.start_ms + span.end_ms) / 2 for span in speech]
    starts |= {bisect_left(middles, (segments[i - 1].end_ms + segments[i].start_ms) / 2) for i in handovers}
    turns = [[Span(*s[:2]) for s in turn] for _, turn in exchanges(user, other, sorted(starts - {len(speech)}))]
    borders = [(a[-1].end_ms + b[0].start_ms) // 2 for a, b in pairwise(turns)]
    # A segment that has words of two turns cannot be divided, so it joins them.
    groups: list[Group] = []
    reached = -1
    for segment in segments:
        span = Span(segment.start_ms, segment.end_ms)
        near = range(bisect_right(borders, span.start_ms), bisect_right(borders, span.end_ms) + 1)
        heard = [index for index in near if overlap_ms(span, turns[index]) >= STRADDLE_MS]
        heard = heard or [max(near, key=lambda index: overlap_ms(span, turns[index]))]
        if heard[0] > reached:
            groups.append(([], []))
        groups[-1][0].append(segment)
        groups[-1][1].extend(span for turn in turns[max(heard[0], reached + 1) : heard[-1] + 1] for span in turn)
        reached = max(reached, heard[-1])
    return groups, _rule(split_at_ms, "in the recording", bool(other), handovers)


def _cut_short(path: Path, stream: Stream, recording: Turn, speech: list[Span]) -> CutShort | None:
    log_end_ms = max(max(item.time_ms, item.update.heard_ms or 0) for item in stream.updates)
    speech_end_ms = speech[-1].end_ms
    if log_end_ms >= speech_end_ms or overlap_ms(Span(log_end_ms, speech_end_ms), speech) < UNHEARD_MS:
        return None
    return CutShort(
        f"{path} ends at {log_end_ms / 1000:.1f} s, but the speech in {recording.audio.path} goes on to "
        f"{speech_end_ms / 1000:.1f} s. Give the whole log, or import it without --corpus."
    )


def _part_of(recording: Turn, speech: Sequence[Span], start_ms: int, length_ms: int) -> Turn:
    """The recording from `start_ms` to a little after `speech`, with that speech in its own times."""
    offset_ms, end_ms = recording.audio.start_ms, min(speech[-1].end_ms + TRAIL_MS, length_ms)
    return replace(
        recording,
        reference=None,
        context=(),
        speech=tuple(Span(span.start_ms - start_ms, span.end_ms - start_ms) for span in speech),
        audio=recording.audio._replace(start_ms=offset_ms + start_ms, end_ms=offset_ms + end_ms),
    )


def read_vendor_log(
    path: Path, name: str, vendor: str, cutting: Cutting, recordings: Recordings | None, only_log: bool
) -> Iterator[Trace | CutShort | str]:
    """Each turn's trace, or only its id if it has no final, or why it is cut short.

    Args:
        path: One session's log.
        name: What its turns' ids start with, and the name of its recording.
        vendor: The service whose messages it holds.
        cutting: The user's choices of where turns end.
        recordings: The audio of the logs, if the user gave it.
        only_log: Whether the import has no other log, so that a lone recording of any name is its audio.
    """
    stream = read_stream(path, vendor)
    segments, other = _sides(path, stream, cutting.channel)
    if not segments:
        return
    replies = _replies(stream)
    handovers = _handovers(segments, replies)
    if recordings:
        if not stream.is_timed or not all(segment.is_placed for segment in segments if segment.last.is_final):
            raise TracekitError(f"{path} has too few times to be laid over its audio. Import it without --corpus.")
        recording = recordings.find(name, only_log)
        speech, other_speech, length_ms = recordings.sides(recording)
        if not speech or segments[-1].start_ms > length_ms + TRAIL_MS:
            raise TracekitError(f"{path} has words where {recording.audio.path} has no speech. Is it its audio?")
        groups, rule = _by_speech(segments, speech, other_speech, handovers, cutting)
    else:
        groups, rule = _by_words(segments, other, handovers, stream.is_timed, cutting)

    user = [segment.stretch for group, _ in groups for segment in group]
    other = sorted(other + replies, key=lambda stretch: stretch.start_ms)
    talk = exchanges(user, other, accumulate((len(group) for group, _ in groups[:-1]), initial=0))
    for index, ((group, spans), context) in enumerate(zip(groups, contexts(talk), strict=True)):
        turn_id = numbered(name, index, len(groups))
        if not has_final(group):
            yield turn_id
            continue
        if recordings and index == len(groups) - 1 and (cut := _cut_short(path, stream, recording, spans)):
            yield cut
            continue
        start_ms = max(0, (spans[0] if spans else group[0]).start_ms - LEAD_MS) if len(groups) > 1 else 0
        try:
            played = play(group, start_ms)
        except TracekitError as error:
            raise TracekitError(f"{path}: {error}") from None
        extra = {"turn_ends_at": rule, "times_from": stream.clock}
        trace = Trace(turn_id, *played, context=context, extra=extra, corpus=str(path))
        if recordings:
            if len(groups) == 1 and spans == speech:
                turn, trace = recording, replace(trace, speech=tuple(speech))
            else:
                turn = _part_of(recording, spans, start_ms, length_ms)
                trace = replace(trace, speech=turn.speech)
            trace = recordings.with_facts(trace, turn)
        yield replace(trace, dialogue=trace.dialogue or name)
