"""The traces of the calls that the Recorder wrote."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from tracekit.corpus.cutting import Cutting
from tracekit.corpus.digests import InputDigests
from tracekit.corpus.one_turn_checks import overlap_ms
from tracekit.corpus.recording_speech import LEAD_MS, TRAIL_MS
from tracekit.corpus.turn import Turn
from tracekit.corpus.turn_taking import Exchange, Stretch, contexts
from tracekit.errors import TracekitError
from tracekit.logs.event_speech import merge_spans
from tracekit.logs.left_out import LoggedTurn, NoFinal
from tracekit.logs.messages import Stream
from tracekit.logs.recorded_call import RecordedCall, read_call
from tracekit.logs.recorded_turn_taking import TurnParts, TurnTaking, unheard_speech, without_echo
from tracekit.logs.segments import Segment, build_partials, find_segments, has_final
from tracekit.logs.vendor_turns import SPLIT_AT_MS
from tracekit.traces import Clip, Span, Trace
from tracekit.util.progress import progress


class CallCounts(TypedDict):
    """What the recorded calls of one import held."""

    calls: int
    unfinished_calls: int  # Still going on, or killed.
    unfinished_turns: int  # Left out, since the user may not have finished when the recording stops.
    backchannels: int  # Left out, since the agent talked through them.
    turns_with_audio: int
    pauses: int
    cut_off_by_app: int  # How often the app ended a turn that went on. Its VAD may also miss the speech itself.


def _exchanges(call: RecordedCall, turns: Sequence[tuple[TurnParts, list[Segment]]]) -> list[Exchange]:
    """Each turn with the agent's lines before it. A line that cut the user off counts only if no other followed."""
    starts_ms, found, since_ms, reply_from_ms = [line.start_ms for line in call.agent_lines], [], 0, 0
    for turn, segments in turns:
        first, reply, last = (bisect_left(starts_ms, ms) for ms in (since_ms, reply_from_ms, turn.speech[0].start_ms))
        prompt = call.agent_lines[reply:last] or call.agent_lines[first:last]
        found.append(Exchange(prompt, [Stretch(0, 0, segment.last.text) for segment in segments]))
        since_ms, reply_from_ms = turn.speech[0].start_ms, turn.speech[-1].end_ms
    return found


class CallReader:
    """Reads the calls of one import, and counts what it finds.

    Args:
        cutting: The user's settings, of which the silence that ends a turn is used.
    """

    def __init__(self, cutting: Cutting) -> None:
        self._cutting, self._digests = cutting, InputDigests()
        self.counts = CallCounts(
            calls=0, unfinished_calls=0, unfinished_turns=0, backchannels=0, turns_with_audio=0, pauses=0,
            cut_off_by_app=0,
        )  # fmt: skip

    def read(self, paths: Sequence[Path]) -> Iterator[LoggedTurn]:
        """The trace of each turn in these logs, or the reason for leaving the turn out."""
        with progress("Importing", len(paths)) as advance:
            for path in paths:
                call = read_call(path)
                self.counts["calls"] += 1
                self.counts["unfinished_calls"] += not (call and call.is_finished)
                yield from self._turns(call) if call else ()
                advance(1)

    def _turns(self, call: RecordedCall) -> Iterator[LoggedTurn]:
        split_at_ms = self._cutting.ending_silence_ms(bool(call.agent_speech or call.app_ends_ms), SPLIT_AT_MS)
        rules, unheard = TurnTaking(call, split_at_ms), unheard_speech(call)
        turns = []
        for turn in rules.turns(list(merge_spans([*without_echo(call), *unheard]))):
            segments = find_segments(call.path, Stream(turn.updates, "", is_timed=True), channel=0)
            if segments and rules.is_backchannel(turn):
                self.counts["backchannels"] += 1
            elif segments:
                turns.append((turn, segments))
        for number, ((turn, segments), context) in enumerate(
            zip(turns, contexts(_exchanges(call, turns)), strict=True), 1
        ):
            turn_id, last = f"{call.id}/{number:04d}", turn.speech[-1]
            is_cut_by_hang_up = last.end_ms >= call.end_ms and last in call.speech
            if is_cut_by_hang_up if call.is_finished else not rules.is_over(last, call.end_ms):
                self.counts["unfinished_turns"] += 1
            elif not has_final(segments):
                yield NoFinal(turn_id)
            else:
                is_heard = not any(overlap_ms(span, unheard) for span in turn.speech)
                trace = self._trace(call, turn_id, turn, segments, rules if is_heard else None)
                trace.extra["turn_ends_at"] = f"{split_at_ms} ms of silence, or a line of the agent that the user heard"
                yield replace(trace, context=context)

    def _trace(
        self, call: RecordedCall, turn_id: str, turn: TurnParts, segments: list[Segment], rules: TurnTaking | None
    ) -> Trace:
        """One turn's trace. `rules` is None if a voice detector did not hear all of it, so its pauses are unknown."""
        start_ms, end_ms = _bounds(call, turn.speech)
        try:
            partials, final = build_partials(segments, start_ms)
        except TracekitError as error:
            raise TracekitError(f"{call.path}: {error.message}") from None
        heard_in = [call.languages[item.line] for item in turn.updates if item.line in call.languages]
        language = call.language or (heard_in[-1] if heard_in else None)
        extra = {"times_from": "arrival times in the app"}
        trace = Trace(
            turn_id, partials, final, language=language, speaker=call.speaker, dialogue=call.id, extra=extra,
            corpus=str(call.path),
        )  # fmt: skip
        if rules is None:
            return trace
        speech = tuple(Span(start - start_ms, end - start_ms) for start, end in turn.speech)
        cuts_ms = [ms - start_ms for ms in rules.app_ends_ms(turn.speech[0].start_ms, turn.speech[-1].end_ms)]
        extra |= {"speech_from": call.speech_from, "cut_off_at_ms": json.dumps(cuts_ms)}
        trace = replace(trace, speech=speech)
        self.counts["pauses"] += len(trace.pauses)
        self.counts["cut_off_by_app"] += len(cuts_ms)
        if call.sound is None or turn.speech[-1].end_ms > call.sound_ms:
            return trace
        clip = Clip(str(call.sound), start_ms, min(end_ms, call.sound_ms))
        self.counts["turns_with_audio"] += 1
        return replace(trace, audio=clip, input_digest=self._digests.of(Turn(turn_id, clip, speech=speech)))


def _bounds(call: RecordedCall, speech: list[Span]) -> tuple[int, int]:
    """The start and end of a turn: some silence on each side, but none of the speech before or after it."""
    first_ms, last_ms = speech[0].start_ms, speech[-1].end_ms
    before, after = (bisect_left(call.speech, ms, key=lambda span: span.start_ms) for ms in (first_ms, last_ms))
    start_ms = max(0, first_ms - LEAD_MS, *(span.end_ms for span in call.speech[max(0, before - 1) : before]))
    return start_ms, min([last_ms + TRAIL_MS, *(span.start_ms for span in call.speech[after : after + 1])])
