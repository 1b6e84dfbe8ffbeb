"""Put a timeline's questions to a member, at the moments when a live app would."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS, load_audio
from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.errors import TracekitError
from tracekit.policy import NO_ANSWER
from tracekit.scoring.seen_turns import TurnKeys
from tracekit.scoring.timeline import Timeline, Track
from tracekit.storage.audio_keys import audio_key
from tracekit.storage.probability_cache import ProbabilityCache, StoredAnswers, input_keys
from tracekit.traces import Span, Trace
from tracekit.util.files import digest
from tracekit.util.machine import count_cores

TEXT_BATCH = 2048
AUDIO_BATCH = 256


def ask_about_texts(member: Member, moments: Sequence[Moment], cache: ProbabilityCache) -> np.ndarray:
    """A text member's answers, with one model call for each question that the cache has not seen."""
    if member.is_instant or not moments:
        return member.ask(moments) if moments else np.zeros(0)
    questions = [repr(member.question(moment)) for moment in moments]
    order = sorted(range(len(moments)), key=questions.__getitem__)  # A batch then holds the texts that share most.
    answers = np.empty(len(moments))
    answers[order] = cache.answers(
        f"the {member.name} model",
        member.fingerprint,
        input_keys(questions[index] for index in order),
        lambda new: member.ask([moments[order[index]] for index in new]),
        TEXT_BATCH,
    )
    return answers


class Questions:
    """A member has one question for each new text, for each partial or for each silence, as it declares.

    Its answers are an array over those questions, in order of turn and time, with NaN where it was not asked.
    """

    def __init__(self, timeline: Timeline, cache: ProbabilityCache) -> None:
        self.timeline, self.cache = timeline, cache
        self.turn_keys = TurnKeys(timeline.traces, cache.folder)
        self._load_audio = lru_cache(maxsize=2 * count_cores())(load_audio)
        self._texts_read_by = lru_cache(lambda member: list(map(member.question, self._readings)))

    @cached_property
    def _audio_keys(self) -> list[str | None]:
        return list(map(audio_key, self.timeline.traces, self.turn_keys.recordings))

    @cached_property
    def has_audio(self) -> np.ndarray:
        """Which turns have both a recording that can be read and known pauses."""
        return np.array([key is not None for key in self._audio_keys], bool) & self.timeline.knows_pauses

    @cached_property
    def _readings(self) -> list[Moment]:
        timeline = self.timeline
        traces = (timeline.traces[turn] for turn in timeline.reading_turn.tolist())
        texts = zip(timeline.normalized, timeline.raw, traces, strict=True)
        return [Moment(text, raw, trace.context, trace.language) for text, raw, trace in texts]

    def times(self, member: Member) -> tuple[np.ndarray, np.ndarray]:
        """The turn and the time of each of the member's questions."""
        timeline = self.timeline
        if member.input == "audio":
            silences = timeline.silences.where(timeline.silences.length_ms >= member.asked_after_ms)
            return silences.turn, silences.start_ms + member.asked_after_ms
        if member.is_asked_at_every_partial:
            return timeline.turn, timeline.time_ms
        return timeline.reading_turn, timeline.reading_ms

    def moment(self, turn: int, time_ms: int, reading: int = -1) -> Moment:
        trace = self.timeline.traces[turn]
        begun = (trace.speech or ())[: bisect_left(trace.speech or (), (time_ms,))]
        speech = (*begun[:-1], Span(begun[-1].start_ms, min(begun[-1].end_ms, time_ms))) if begun else ()
        text, raw = (self.timeline.normalized[reading], self.timeline.raw[reading]) if reading >= 0 else ("", "")
        return Moment(text, raw, trace.context, trace.language, time_ms, speech, partial(self.read_audio, trace))

    def read_audio(self, trace: Trace, start_ms: int, end_ms: int) -> np.ndarray:
        if trace.audio is None:
            raise TracekitError(
                f"This detector listens, and the turn {trace.id!r} has no audio. Import it with --corpus."
            )
        # A copy, because a view would let a plug-in reach the audio that is still to come.
        return self._load_audio(trace.audio)[start_ms * SAMPLES_PER_MS : end_ms * SAMPLES_PER_MS].copy()

    def ask(self, member: Member, turns: np.ndarray) -> np.ndarray:
        """The member's answers in the chosen turns. An audio member is asked only where there is audio."""
        turn, time_ms = self.times(member)
        answers = np.full(len(turn), np.nan)
        chosen = np.flatnonzero((turns & self.has_audio if member.input == "audio" else turns)[turn])
        if not len(chosen):
            return answers
        if member.input == "text" and not member.is_asked_at_every_partial:
            answers[chosen] = ask_about_texts(member, [self._readings[i] for i in chosen.tolist()], self.cache)
            return answers
        reading = self.timeline.reading_at(turn, time_ms) if member.input == "audio" else self.timeline.reading
        asked = list(zip(*(column[chosen].tolist() for column in (turn, time_ms, reading)), strict=True))
        answers[chosen] = self.cache.answers(
            member.name,
            member.fingerprint,
            self._cache_keys(member, asked) if member.fingerprint and self.cache.folder else chosen,
            lambda new: member.ask([self.moment(*asked[index]) for index in new]),
            AUDIO_BATCH if member.input == "audio" else TEXT_BATCH,
        )
        return answers

    def _cache_keys(self, member: Member, asked: Sequence[tuple[int, int, int]]) -> np.ndarray:
        """Of all that the moments hold. Of the audio members only a plug-in can read their text."""
        turns = zip(self.timeline.traces, self._audio_keys, strict=True)
        of_turn = [digest(trace.context, trace.language, trace.speech, audio) for trace, audio in turns]
        raw = [*self.timeline.raw, ""]
        reads = member.is_asked_at_every_partial
        return input_keys((of_turn[turn], time_ms, reads and raw[reading]) for turn, time_ms, reading in asked)

    def held_out_keys(self, member: Member) -> np.ndarray:
        """The keys of a member's held-out answers: a digest of the turn, plus the question's number in the turn."""
        turn = self.times(member)[0]
        heard: list[object] = [self.timeline.view] * len(self.timeline.traces)
        if member.input == "audio":  # Without its blips a turn has other silences, and so other questions.
            turns = zip(self._audio_keys, self.timeline.traces, strict=True)
            heard = [(audio, trace.blips) if trace.blips else audio for audio, trace in turns]
        of_turn = input_keys(zip(self.turn_keys.transcripts, heard, strict=True))
        return of_turn[turn] + (np.arange(len(turn)) - np.searchsorted(turn, turn))

    def held_out(self, member: Member) -> np.ndarray:
        """The answers that training stored, from models that had not met the turn's speaker."""
        if member.held_out_file is None:
            return np.full(len(self.times(member)[0]), np.nan)
        return StoredAnswers.read(member.held_out_file).look_up(self.held_out_keys(member))

    def unanswered_turns(self, member: Member, answers: np.ndarray) -> np.ndarray:
        """Which turns have a question for the member that `answers` leaves open."""
        is_open = np.bincount(self.times(member)[0][np.isnan(answers)], minlength=len(self.timeline.traces)) > 0
        return is_open & self.has_audio if member.input == "audio" else is_open

    def track(self, member: Member, answers: np.ndarray, model_ms: int = 0) -> Track:
        """The answers over time, each `model_ms` after its question."""
        timeline, answers = self.timeline, np.nan_to_num(answers, nan=NO_ANSWER)
        if member.input == "text":
            texts = self._texts_read_by(member) if timeline.poll_ms or model_ms else None
            of_partials = answers if member.is_asked_at_every_partial else answers[timeline.reading]
            return timeline.track(of_partials, texts, model_ms)
        silences = timeline.silences.where(timeline.silences.length_ms >= member.asked_after_ms)
        ready_ms, resumed_ms = self.times(member)[1] + model_ms, silences.start_ms + silences.length_ms
        in_time, resumes = ready_ms < resumed_ms, ~silences.is_end
        return Track.joined(
            Track(silences.turn[in_time], ready_ms[in_time], answers[in_time]),
            Track(silences.turn[resumes], resumed_ms[resumes], np.full(resumes.sum(), NO_ANSWER)),
        )
