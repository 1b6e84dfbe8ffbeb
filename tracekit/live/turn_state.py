"""What is known of the present turn, and the decision that follows. `scoring.observations` is its twin for a run."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from tracekit.detectors.combiner import speech_features, speech_timings
from tracekit.detectors.detector import Detector
from tracekit.detectors.moment import Moment, ReadAudio
from tracekit.live.member_stream import MemberStream
from tracekit.policy import Policy, reason_to_end
from tracekit.text import normalize
from tracekit.traces import Message, Span


@dataclass(frozen=True, slots=True)
class Decision:
    ended: bool
    reason: str | None  # "detector", "timeout", or None while the turn goes on.
    probability: float | None  # None until a model has answered about the newest text or the present silence.


class TurnState:
    """One turn of one stream.

    Args:
        detector: A tuned detector.
        streams: One for each of its members.
        context: The earlier messages.
        language: Picks a language's own policy.
        policy: Takes the place of every saved policy.
    """

    def __init__(
        self,
        detector: Detector,
        streams: Sequence[MemberStream],
        context: tuple[Message, ...],
        language: str | None,
        policy: Policy | None,
    ) -> None:
        self._detector, self.context, self._language, self.given_policy = detector, context, language, policy
        self._streams = streams
        self._readers = [stream for stream in streams if stream.member.input == "text"]
        self._listeners = [stream for stream in streams if stream.member.input == "audio"]
        self.read_audio: Callable[[], ReadAudio] | None = None  # Set once the app passes audio.
        self.time_ms, self.speaking = -math.inf, False
        self.decision = Decision(False, None, None)
        self.has_ended = False
        self._raw = self._text = ""
        self._speech: list[Span] = []  # The stretches that have ended.
        self._speech_began_ms = 0.0
        self._timing: dict[str, object] = {}

    @property
    def quiet_ms(self) -> float | None:
        """How long the present silence has lasted. None during speech, and before any."""
        return self.time_ms - self._speech[-1].end_ms if self._speech and not self.speaking else None

    @property
    def _inputs(self) -> str:
        """A member that failed counts as an input that has not arrived."""
        has_text = bool(self._text) and not any(stream.has_failed for stream in self._readers)
        has_audio = self.read_audio is not None and not any(stream.has_failed for stream in self._listeners)
        return self._detector.inputs_in_use(has_text, has_audio)

    @property
    def policy(self) -> Policy:
        mode = self._detector.modes[self._inputs]
        return self.given_policy or mode.by_language.get(self._language or "", mode.policy)

    def observe(self, time_ms: float, text: str | None, speaking: bool) -> bool:
        """Take in what holds from `time_ms` on. Returns whether a member was asked because of it."""
        if speaking and not self.speaking:
            self._speech_began_ms = time_ms
            for stream in self._listeners:
                stream.withdraw()
        elif self.speaking and not speaking:
            self._speech.append(Span(self._speech_began_ms, time_ms))  # type: ignore[arg-type]  # Apps may use floats.
            if self._detector.combines:
                *_, timings = speech_timings(self._speech)
                self._timing = dict(speech_features(timings))
            for stream in self._listeners if self.read_audio else ():
                stream.pose(time_ms, time_ms + stream.member.asked_after_ms)
        self.time_ms, self.speaking = time_ms, speaking
        if text and text != self._raw and (normalized := normalize(text)):
            self._raw, self._text = text, normalized
            for stream in self._readers:
                stream.pose(stream.member.question(self._moment(None)), time_ms)
        has_asked = False
        for stream in self._streams:
            stream.set_urgent(not speaking)
            if stream.is_due(time_ms):
                read = self.read_audio() if self.read_audio and stream.member.input == "audio" else None
                stream.ask(self._moment(read), time_ms)
                has_asked = True
        return has_asked

    def open_answers(self) -> list[Future[float]]:
        return [stream.pending for stream in self._streams if stream.pending and not stream.pending.done()]

    def _moment(self, read: ReadAudio | None) -> Moment:
        speech = tuple(self._speech) if read else ()
        return Moment(self._text, self._raw, self.context, self._language, int(self.time_ms), speech, read)

    def next_event_ms(self) -> float:
        """The next time at which the probability may change although nothing new arrives."""
        events = [stream.next_event_ms(self.time_ms) for stream in self._streams]
        return min(events, default=math.inf)

    def decide(self, is_binding: bool) -> Decision:
        """The decision at the time of the last `observe`. Once a binding one has ended the turn, it stays so."""
        if self.has_ended:
            return self.decision
        streams = self._streams
        for stream in streams:
            stream.collect(self.time_ms)
        shown = self._readers[0].probability if self._readers else None
        reason = None
        if (quiet_ms := self.quiet_ms) is not None:
            inputs, answers = self._inputs, {stream.member.name: stream.answer_at(self.time_ms) for stream in streams}
            combiner = self._detector.modes[inputs].combiner
            probability = float(self._detector.probability(inputs, combiner, answers, self._timing))
            shown = probability if probability >= 0 else shown
            reason = reason_to_end(self.policy, probability, quiet_ms)
        self.has_ended = reason is not None and is_binding
        self.decision = Decision(reason is not None, reason, shown)
        return self.decision
