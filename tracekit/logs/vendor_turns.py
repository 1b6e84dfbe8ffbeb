"""Find the turns in a service's log.

The service's own end-of-speech flags end no turn here, because they are the guesses that a detector should improve
on. A turn ends at a long silence or when the other side speaks, as shown by the recording or else by the word times.
It also ends at a reply of the agent or a new speaker label in the log.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from tracekit.corpus.cutting import Cutting, numbered
from tracekit.corpus.one_turn_checks import is_many_turns, overlap_ms
from tracekit.corpus.recording_speech import LEAD_MS, TRAIL_MS, RecordingSpeech
from tracekit.corpus.turn_taking import Stretch, contexts, exchanges, turn_starts
from tracekit.errors import TracekitError
from tracekit.logs.left_out import LoggedTurn, NoFinal
from tracekit.logs.log_audio import LogAudio, cut_short
from tracekit.logs.messages import Stream, read_stream
from tracekit.logs.segments import Segment, build_partials, find_segments, has_final
from tracekit.traces import Span, Trace

SPLIT_AT_MS = 2000  # Longer than nearly all pauses, and shorter than nearly all replies.
STRADDLE_MS = 500  # A segment that overlaps the speech of a turn by this much has words of that turn.


class TurnSegments(NamedTuple):
    """The segments of a log that make up one turn."""

    segments: list[Segment]
    speech: list[Span]  # Empty if there is no recording.


def _replies(stream: Stream) -> list[Stretch]:
    """The agent's replies. Each is placed at its first message, since a log does not say how long it lasted."""
    replies: dict[Hashable, Stretch] = {}
    for _, _, time_ms, update in stream.updates:
        if update.by_agent:
            reply = replies.get(update.segment, Stretch(time_ms, time_ms))
            replies[update.segment] = reply._replace(text=update.text or reply.text)
    return list(replies.values())


def _segments_by_side(path: Path, stream: Stream, channel: int | None) -> tuple[list[Segment], list[Stretch]]:
    """The user's segments, and those of the log's other channels."""
    channels = sorted({item.update.channel for item in stream.updates})
    if len(channels) > 1 and channel not in channels:
        listed = " and ".join(map(str, channels))
        raise TracekitError(f"{path} has the channels {listed}. Pick the user's with --channel.")
    ours = channel if channel in channels else channels[0]
    other = [s.stretch for number in channels if number != ours for s in find_segments(path, stream, number)]
    return find_segments(path, stream, ours), sorted(other, key=lambda stretch: stretch.start_ms)


def _handovers(segments: list[Segment], replies: list[Stretch]) -> dict[int, str]:
    """Where someone else spoke: the index of each segment that follows such speech, with the evidence for it."""
    reply_times = [reply.start_ms for reply in replies]
    found, speaker = {}, segments[0].last.speaker
    for index, (before, segment) in enumerate(pairwise(segments), 1):
        if bisect_left(reply_times, before.end_ms) < bisect_left(reply_times, segment.start_ms):
            found[index] = "the agent's reply"
        elif speaker and segment.last.speaker not in (None, speaker):
            found[index] = "a new speaker"
        speaker = segment.last.speaker or speaker  # Not every segment has a label.
    return found


def _rule(split_at_ms: int, source: str, has_other_side: bool, handovers: dict[int, str]) -> str:
    """What ends a turn, as the phrase that `import` prints and stores."""
    other_side = ["the other side's speech"] if has_other_side else []
    return ", or ".join([f"{split_at_ms} ms of silence {source}", *other_side, *sorted(set(handovers.values()))])


def _by_words(
    segments: list[Segment], other: list[Stretch], handovers: dict[int, str], is_timed: bool, cutting: Cutting
) -> tuple[list[TurnSegments], str]:
    """Group the segments into turns by the times in the log. Also returns a description of the rule."""
    if cutting.one_turn:
        return [TurnSegments(segments, [])], "the end of the log"
    user = [Stretch(segment.start_ms, segment.end_ms) for segment in segments]
    split_at_ms = cutting.ending_silence_ms(bool(other), SPLIT_AT_MS)
    starts = {*turn_starts(user, other, split_at_ms), *handovers}
    has_word_times = any(segment.is_placed for segment in segments)
    rule = _rule(split_at_ms, "between words" if has_word_times else "between messages", bool(other), handovers)
    if not is_timed:  # The silence next to a segment that has no times is unknown.
        starts |= {i for i, (a, b) in enumerate(pairwise(segments), 1) if not (a.is_placed and b.is_placed)}
        rule = rule if has_word_times else "the service's own items, as the log has no audio times"
    bounds = pairwise([*sorted(starts), len(segments)])
    return [TurnSegments(segments[first:last], []) for first, last in bounds], rule


def _by_speech(
    segments: list[Segment], speech: RecordingSpeech, handovers: dict[int, str], cutting: Cutting
) -> tuple[list[TurnSegments], str]:
    """Group the segments into turns by the speech in the recording. Also returns a description of the rule."""
    has_reason_to_cut = cutting.split_at_ms or speech.other or handovers or is_many_turns(speech.user)
    if cutting.one_turn or not has_reason_to_cut:
        return [TurnSegments(segments, speech.user)], "the end of the recording"
    split_at_ms = cutting.ending_silence_ms(bool(speech.other), SPLIT_AT_MS)
    middles = [(span.start_ms + span.end_ms) / 2 for span in speech.user]
    forced_starts = [bisect_left(middles, (segments[i - 1].end_ms + segments[i].start_ms) / 2) for i in handovers]
    turns = [[Span(s.start_ms, s.end_ms) for s in turn] for _, turn in speech.exchanges(split_at_ms, forced_starts)]
    borders = [(a[-1].end_ms + b[0].start_ms) // 2 for a, b in pairwise(turns)]
    # A segment that has words of two turns cannot be divided, so those two become one turn.
    groups: list[TurnSegments] = []
    reached = -1
    for segment in segments:
        span = Span(segment.start_ms, segment.end_ms)
        near = range(bisect_right(borders, span.start_ms), bisect_right(borders, span.end_ms) + 1)
        heard = [index for index in near if overlap_ms(span, turns[index]) >= STRADDLE_MS]
        heard = heard or [max(near, key=lambda index: overlap_ms(span, turns[index]))]
        if heard[0] > reached:
            groups.append(TurnSegments([], []))
        groups[-1].segments.append(segment)
        groups[-1].speech.extend(span for turn in turns[max(heard[0], reached + 1) : heard[-1] + 1] for span in turn)
        reached = max(reached, heard[-1])
    return groups, _rule(split_at_ms, "in the recording", bool(speech.other), handovers)


def _end_ms(stream: Stream) -> int:
    """The latest time that any message of the log arrived at or is about."""
    return max(max(item.time_ms, item.update.heard_ms or 0) for item in stream.updates)


def _session_speech(
    path: Path, stream: Stream, segments: list[Segment], audio: LogAudio, name: str, only_log: bool
) -> RecordingSpeech:
    """The speech in the log's recording. Raises if the log cannot be lined up with it."""
    if not stream.is_timed or not all(segment.is_placed for segment in segments if segment.last.is_final):
        raise TracekitError(f"{path} has too few times to be laid over its audio. Import it without --corpus.")
    speech = audio.speech_in(audio.find(name, only_log))
    if not speech.user or segments[-1].start_ms > speech.length_ms + TRAIL_MS:
        raise TracekitError(f"{path} has words where {speech.recording.audio.path} has no speech. Is it its audio?")
    return speech


def read_vendor_log(
    path: Path, name: str, vendor: str, cutting: Cutting, audio: LogAudio | None, only_log: bool
) -> Iterator[LoggedTurn]:
    """The trace of each turn in one session's log, or the reason for leaving the turn out.

    Args:
        path: One session's log.
        name: What its turns' ids start with, and the name of its recording.
        vendor: The service whose messages it holds.
        cutting: The user's choices of where turns end.
        audio: The audio of the logs, if the user gave it.
        only_log: Whether the import has no other log, so that a lone recording of any name is its audio.
    """
    stream = read_stream(path, vendor)
    segments, other = _segments_by_side(path, stream, cutting.channel)
    if not segments:
        return
    replies = _replies(stream)
    handovers = _handovers(segments, replies)
    if audio:
        speech = _session_speech(path, stream, segments, audio, name, only_log)
        groups, rule = _by_speech(segments, speech, handovers, cutting)
    else:
        groups, rule = _by_words(segments, other, handovers, stream.is_timed, cutting)

    user = [segment.stretch for group, _ in groups for segment in group]
    other = sorted(other + replies, key=lambda stretch: stretch.start_ms)
    talk = exchanges(user, other, accumulate((len(group) for group, _ in groups[:-1]), initial=0))
    for index, ((group, spans), context) in enumerate(zip(groups, contexts(talk), strict=True)):
        turn_id = numbered(name, index, len(groups))
        if not has_final(group):
            yield NoFinal(turn_id)
            continue
        is_last = index == len(groups) - 1
        if audio and is_last and (cut := cut_short(str(path), _end_ms(stream), speech.recording.audio, spans)):
            yield cut
            continue
        start_ms = max(0, (spans[0] if spans else group[0]).start_ms - LEAD_MS) if len(groups) > 1 else 0
        try:
            partials, final = build_partials(group, start_ms)
        except TracekitError as error:
            raise TracekitError(f"{path}: {error.message}") from None
        extra = {"turn_ends_at": rule, "times_from": stream.clock}
        trace = Trace(turn_id, partials, final, context=context, extra=extra, corpus=str(path))
        if audio:
            if len(groups) == 1 and spans == speech.user:
                turn = speech.recording
                trace = replace(trace, speech=tuple(spans))
            else:
                turn = replace(speech.turn(spans, start_ms, spans[-1].end_ms + TRAIL_MS), reference=None)
                trace = replace(trace, speech=turn.speech)
            trace = audio.with_facts(trace, turn)
        yield replace(trace, dialogue=trace.dialogue or name)
