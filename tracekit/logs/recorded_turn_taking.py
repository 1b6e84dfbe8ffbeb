"""Decide where the turns of a recorded call end, by what the user did after each silence.

The app's own decision ends no turn, because it is the guess that a detector should improve on:

    user   ######......#####..............###
    app          ended       ended
    agent           ####        #########
                 a pause     an end, as the user heard the line and answered it
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import groupby

from tracekit.corpus.one_turn_checks import overlap_ms
from tracekit.corpus.turn_taking import SHORTEST_REPLY_MS
from tracekit.logs.event_speech import merge_spans
from tracekit.logs.messages import Received
from tracekit.logs.recorded_call import RecordedCall
from tracekit.text import words
from tracekit.traces import Span

HEARD_MS = 1000  # A user who speaks after this much of the agent's line reacts to it. Sooner, they are going on.
STRAIGHT_ON_MS = 2000  # A user who speaks later than this after the app's decision was waiting for a slow agent.
TRANSCRIBED_WITHIN_MS = 3000  # Words that come later than this after any speech are speech that the VAD missed.
ECHO_MS = 500  # How long after the agent has stopped its echo may still arrive.
NOISE_MS = 1000  # A shorter sound that gets no words, before a longer silence, is a breath or a click.


@dataclass(slots=True)
class TurnParts:
    """The speech and the transcripts of one turn."""

    speech: list[Span]
    updates: list[Received] = field(default_factory=list)


def _changes_ms(updates: list[Received]) -> list[int]:
    """When new words arrived. A final that only adds punctuation brings none."""
    by_words = groupby(updates, lambda item: (item.update.segment, words(item.update.text)))
    return [next(same).time_ms for (_, said), same in by_words if said]


def unheard_speech(call: RecordedCall) -> list[Span]:
    """When words arrived that no speech accounts for. In a call without speech times, that is all of them."""
    found = []
    for _, segment in groupby(call.updates, lambda item: item.update.segment):
        changes_ms = _changes_ms(list(segment))
        if changes_ms and not overlap_ms(Span(changes_ms[0] - TRANSCRIBED_WITHIN_MS, changes_ms[-1]), call.speech):
            found.append(Span(changes_ms[0] - 1, changes_ms[-1]))
    return list(merge_spans(found))


def without_echo(call: RecordedCall) -> list[Span]:
    """The call's speech without the agent's echo, which would join the turns on either side of it.

    Echo lies within the agent's speech, gets no words, and is too faint for the app's own voice detector.
    """
    speech, changes_ms = call.speech, _changes_ms(call.updates)
    echo: set[Span] = set()
    for start_ms, end_ms in call.agent_speech:
        first = bisect_left(speech, start_ms, key=lambda span: span.start_ms)
        last = bisect_right(speech, end_ms + ECHO_MS, key=lambda span: span.end_ms)
        if inside := speech[first:last]:
            until_ms = min([end_ms + TRANSCRIBED_WITHIN_MS, *(span.start_ms for span in speech[last : last + 1])])
            if bisect_left(changes_ms, inside[0].start_ms) == bisect_left(changes_ms, until_ms):
                echo.update(span for span in inside if not overlap_ms(span, call.app_speech))
    return [span for span in speech if span not in echo]


class TurnTaking:
    """The rules for one call.

    Args:
        call: The call.
        split_at_ms: The shortest silence that ends a turn whatever the agent does.
    """

    def __init__(self, call: RecordedCall, split_at_ms: int) -> None:
        self._call, self._split_at_ms = call, split_at_ms

    def app_ends_ms(self, start_ms: int, end_ms: int) -> list[int]:
        """When, between two times, the app ended a turn."""
        ends_ms = self._call.app_ends_ms
        return ends_ms[bisect_right(ends_ms, start_ms) : bisect_right(ends_ms, end_ms)]

    def is_over(self, last: Span, time_ms: int) -> bool:
        """Whether a turn is over at `time_ms`, if the user has been silent since the speech `last`."""
        silence, agent = Span(last.end_ms, time_ms), self._call.agent_speech
        decided_ms = self.app_ends_ms(last.start_ms, time_ms)
        if time_ms - last.end_ms >= self._split_at_ms or overlap_ms(silence, agent) >= HEARD_MS:
            return True
        if decided_ms and time_ms - max(decided_ms[-1], last.end_ms) > STRAIGHT_ON_MS:
            return True
        # A short line that was played to its end has been heard too. But if the app had not ended the turn, it was
        # the agent's "mm-hm".
        first = bisect_left(agent, last.end_ms, key=lambda span: span.start_ms)
        whole = agent[first : bisect_right(agent, time_ms, key=lambda span: span.end_ms)]
        is_reply = bool(decided_ms) or not self._call.app_ends_ms
        return is_reply and any(end - start >= SHORTEST_REPLY_MS and end < self._call.end_ms for start, end in whole)

    def is_backchannel(self, turn: TurnParts) -> bool:
        """Whether the agent talked right through the turn and on, as it does through an "uh-huh" or its own echo."""
        around = Span(turn.speech[0].start_ms, turn.speech[-1].end_ms + HEARD_MS)
        return overlap_ms(around, self._call.agent_speech) == around.end_ms - around.start_ms

    def turns(self, speech: list[Span]) -> list[TurnParts]:
        """Group `speech` into turns, each with its transcripts. A turn that is only noise has none."""
        turns: list[TurnParts] = []
        for span in speech:
            if not turns or self.is_over(turns[-1].speech[-1], span.start_ms):
                turns.append(TurnParts([]))
            turns[-1].speech.append(span)
        if turns:
            self._share_out_updates(turns)
        for turn in turns:
            self._drop_noise(turn)
        return turns

    def _share_out_updates(self, turns: list[TurnParts]) -> None:
        """Give each update to the turn that had begun when it arrived, except a late final of the turn before."""
        starts_ms, open_turn = [turn.speech[0].start_ms for turn in turns], None
        for item in self._call.updates:
            turn = turns[max(0, bisect_left(starts_ms, item.time_ms) - 1)]
            if item.update.is_final and open_turn and item.time_ms < turn.speech[0].end_ms:
                turn = open_turn
            turn.updates.append(item)
            open_turn = turn if item.update.text and not item.update.is_final else None

    def _drop_noise(self, turn: TurnParts) -> None:
        """Drop sounds without words from both ends of a turn, where they would make up a long pause.

        At the end, that is a cough or the agent's echo after the app's decision, which is no sign of going on.
        """
        speech, changes_ms = turn.speech, _changes_ms(turn.updates)
        if not changes_ms:
            return
        wordless = max(1, bisect_left(speech, changes_ms[-1], key=lambda span: span.start_ms))
        for index in range(wordless, len(speech)):
            before, silence = speech[index - 1], Span(speech[index - 1].end_ms, speech[index].start_ms)
            if self.app_ends_ms(before.start_ms, silence.end_ms) or overlap_ms(silence, self._call.agent_speech):
                del speech[index:]
                break
        while len(speech) > 1 and speech[1].start_ms < changes_ms[0]:
            if not speech[0].end_ms - speech[0].start_ms < NOISE_MS <= speech[1].start_ms - speech[0].end_ms:
                break
            del speech[0]
