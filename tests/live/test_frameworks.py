"""The adapters inside the real frameworks, with real speech, their own voice detectors and a scripted recognizer.

Time is simulated. Each framework plays all the calls at once, and the tests look at what came of each.
"""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest
import soxr

from framework_calls import PLAYERS, Event, Playback
from scripted_calls import HALF_SURE_MS, SURE_MS, TIMEOUT_MS, Punctuation, endpointer_of, speech_in
from simulated_time import run_simulated
from tracekit import TracekitError
from tracekit.audio.vad import find_speech
from tracekit.detectors.member import Member
from tracekit.models.prompts import agent_line

SLACK_MS = 130  # For the frames of audio, and for the hangover of the voice detector.
LENGTH_MS = 5600


class Loudness(Member):
    """Is sure if it is given any sound."""

    input, is_instant = "audio", True

    def predict(self, moments):
        return [float(np.abs(moment.last_speech(500)).max() > 0.01) for moment in moments]


@dataclass
class Case:
    """Speech from each start to each end, the recognizer's events, and each expected turn's text and time.

    An expected time is counted from the end of the stretch of speech that it names.
    """

    spans: list[tuple[int, int]]
    events: list[tuple]
    expected: list[tuple[str, int, int]]
    view: str = "text"
    rate: int = 16_000
    audio_ms: int = LENGTH_MS
    member: Member = field(default_factory=Punctuation)
    options: dict = field(default_factory=dict)

    async def play(self, framework):
        samples = speech_in(self.spans, self.audio_ms)
        self.ends_ms = [span.end_ms for span in find_speech(samples)] or [0]
        assert len(self.ends_ms) == max(1, len(self.spans))
        pcm = (soxr.resample(samples, 16_000, self.rate).clip(-1, 1) * 32767).astype("<i2")
        self.playback = Playback(pcm, [Event(*event) for event in self.events], self.rate)
        endpointer = endpointer_of(self.member, self.view)
        self.frames = await PLAYERS[framework](endpointer, self.playback, **self.options)

    def check(self):
        assert [turn.text for turn in self.playback.turns] == [text for text, *_ in self.expected]
        for turn, (_, stretch, wait_ms) in zip(self.playback.turns, self.expected, strict=True):
            assert -50 <= turn.time_ms - self.ends_ms[stretch] - wait_ms <= SLACK_MS

    @property
    def texts_read(self):
        return [moment.raw_text for moment in self.member.moments]


ONE, TWO = [(200, 1000)], [(200, 1000), (1700, 2500)]
BOOK, SIX, BOTH = "Book a table.", "For six people.", "Book a table. For six people."


def shared_cases():
    return {
        "sure": Case(ONE, [(700, "interim", "Book"), (1200, "final", BOOK)], [(BOOK, 0, SURE_MS)]),
        "half sure": Case(ONE, [(1200, "final", "Well,")], [("Well,", 0, HALF_SURE_MS)], rate=8000),
        "unsure": Case(ONE, [(1200, "final", "Book a")], [("Book a", 0, TIMEOUT_MS)]),
        "a failing model": Case(ONE, [(1200, "final", "Boom.")], [("Boom.", 0, TIMEOUT_MS)]),
        "the audio model": Case(ONE, [(1200, "final", "Book a")], [("Book a", 0, SURE_MS)], member=Loudness("loud")),
        "two turns": Case(TWO, [(1200, "final", BOOK), (2700, "final", SIX)], [(BOOK, 0, SURE_MS), (SIX, 1, SURE_MS)]),
        "late finals and no interims": Case(TWO, [(1800, "final", BOOK), (3300, "final", SIX)], [(BOTH, 1, 800)]),
        "both finals come after the speech": Case(
            [(200, 1000), (1400, 1900)], [(2100, "final", BOOK), (3000, "final", SIX)], [(BOTH, 1, 1000)]
        ),
        "an open interim": Case(
            TWO, [(1800, "final", BOOK), (2300, "interim", "For six."), (3300, "final", SIX)], [(BOTH, 1, 800)]
        ),
        "the speaker resumes before the final": Case(
            TWO, [(900, "interim", BOOK), (1900, "final", BOOK), (2700, "final", SIX)], [(BOTH, 1, SURE_MS)]
        ),
        "an interim that an empty one retracts": Case(
            ONE, [(1100, "final", BOOK), (1160, "interim", "uh"), (1500, "interim", "")], [(BOOK, 0, 400)]
        ),
        "the stable view": Case(
            ONE, [(700, "interim", "Book."), (1200, "final", BOOK)], [(BOOK, 0, SURE_MS)], view="stable"
        ),
        "words that no voice detector heard": Case(
            [], [(400, "interim", "Book"), (1000, "final", BOOK)], [(BOOK, 0, 1000 + SURE_MS)], audio_ms=2400
        ),
    }


def pipecat_cases():
    from pipecat.frames import frames
    from pipecat.turns.user_start import MinWordsUserTurnStartStrategy

    began, ended = frames.VADUserStartedSpeakingFrame(start_secs=0.2), frames.VADUserStoppedSpeakingFrame(stop_secs=0.2)
    return {
        "a discarded backchannel": Case(
            TWO,
            [
                (0, frames.BotStartedSpeakingFrame()),
                (800, "interim", "mhm"),
                (1200, "final", "mhm"),
                (2700, "final", SIX),
            ],
            [(SIX, 1, SURE_MS)],
            options={"start": [MinWordsUserTurnStartStrategy(min_words=3)]},
        ),
        "an interim that is dropped without a word": Case(
            ONE, [(1100, "final", BOOK), (1160, "interim", "Uh.")], [(BOOK, 0, 1100)]
        ),
        "a confirmed interim": Case(ONE, [(900, "interim", "book a table."), (1900, "final", BOOK)], [(BOOK, 0, 800)]),
        "a slow recognizer that says so": Case(
            TWO,
            [
                (0, frames.STTMetadataFrame("slow", ttfs_p99_latency=2.5)),
                (700, "interim", BOOK),
                (1900, "final", BOOK),
                (2400, "interim", SIX),
                (4300, "final", SIX),
            ],
            [(BOTH, 1, 1700)],
        ),
        "no audio": Case([], [(400, began), (1100, "final", BOOK), (1200, ended)], [], options={"passes_audio": False}),
    }


def livekit_cases():
    return {
        "no final": Case(ONE, [(900, "interim", BOOK)], [(BOOK, 0, TIMEOUT_MS)]),
        "a final that comes after its turn": Case(
            [(200, 1000), (3900, 4700)],
            [(900, "interim", "book a table"), (4300, "final", BOOK), (4900, "final", SIX)],
            [("book a table", 0, TIMEOUT_MS), (SIX, 1, SURE_MS)],
        ),
    }


@cache
def played(framework):
    pytest.importorskip({"pipecat": "pipecat", "livekit": "livekit.agents"}[framework])
    cases = shared_cases() | (pipecat_cases() if framework == "pipecat" else livekit_cases())

    async def play_all():
        await asyncio.wait_for(asyncio.gather(*(case.play(framework) for case in cases.values())), 120)

    run_simulated(play_all())
    return cases


@pytest.mark.parametrize("name", shared_cases())
@pytest.mark.parametrize("framework", PLAYERS)
def test_turns_are_whole_and_end_when_the_policy_says(framework, name):
    played(framework)[name].check()


@pytest.mark.parametrize("framework", PLAYERS)
def test_the_detector_reads_its_own_view_and_the_agents_line(framework):
    cases = played(framework)
    assert cases["sure"].texts_read == ["Book", BOOK]
    assert cases["the stable view"].texts_read == [BOOK]
    assert {agent_line(moment.context) for moment in cases["two turns"].member.moments} == {"How can I help?"}


@pytest.mark.parametrize(
    "name",
    ["an interim that is dropped without a word", "a slow recognizer that says so"],
)
def test_pipecat_waits_for_a_final_only_while_one_can_come(name):
    played("pipecat")[name].check()


def test_pipecat_ends_a_turn_whose_audio_does_not_reach_the_strategy():
    assert [turn.text for turn in played("pipecat")["no audio"].playback.turns] == [BOOK]


def test_pipecat_keeps_a_discarded_backchannel_from_the_detector():
    case = played("pipecat")["a discarded backchannel"]
    case.check()
    assert case.texts_read == [SIX]


@pytest.mark.parametrize(
    ("name", "replies"),
    [
        ("a confirmed interim", [(True, "book a table.")]),
        ("an open interim", [(True, "Book a table. For six."), (False, BOTH)]),
        ("the speaker resumes before the final", [(True, BOOK), (False, BOTH)]),
    ],
)
def test_pipecat_starts_the_reply_on_an_interim_and_keeps_it_only_if_the_final_agrees(name, replies):
    case = played("pipecat")[name]
    case.check()
    if not pytest.importorskip("tracekit.live.pipecat").CAN_SPECULATE:
        return
    started = [frame for frame in case.frames if type(frame).__name__ == "LLMContextFrame"]
    assert [(frame.speculation, frame.context.get_messages()[-1]["content"]) for frame in started] == replies
    assert sum(type(frame).__name__ == "UserTurnResponseCancelFrame" for frame in case.frames) == len(replies) - 1


@pytest.mark.parametrize("name", livekit_cases())
def test_livekit_commits_an_interim_at_the_timeout_and_only_once(name):
    played("livekit")[name].check()


def test_livekit_names_the_way_out_for_a_recognizer_that_it_cannot_wrap():
    stt = pytest.importorskip("livekit.agents.stt")
    from tracekit.live.livekit import EndpointingSTT

    class Batch(stt.STT):
        async def _recognize_impl(self, *_, **__):
            raise NotImplementedError

    with pytest.raises(TracekitError, match="StreamAdapter"):
        EndpointingSTT(Batch(capabilities=stt.STTCapabilities(False, False)), "unused")
    with pytest.raises(TracekitError, match="STT object"):
        EndpointingSTT("vendor/model", "unused")


@pytest.mark.parametrize("fails", [False, True])
def test_livekit_gets_the_words_usage_and_errors_of_the_wrapped_recognizer_once(fails):
    agents = pytest.importorskip("livekit.agents")
    from livekit.agents import stt

    from tracekit.live.livekit import EndpointingSTT

    class Stream(stt.RecognizeStream):
        async def _run(self):
            usage, heard = stt.RecognitionUsage(audio_duration=1), [stt.SpeechData("en", "Book a")]
            self._event_ch.send_nowait(stt.SpeechEvent(stt.SpeechEventType.RECOGNITION_USAGE, recognition_usage=usage))
            self._event_ch.send_nowait(stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=heard))
            async for _ in self._input_ch:
                pass
            await asyncio.sleep(0.1)
            if fails:
                raise agents.APIError("down", retryable=False)

    class Recognizer(stt.STT):
        async def _recognize_impl(self, *_, **__):
            raise NotImplementedError

        def stream(self, *, language, conn_options):
            return Stream(stt=self, conn_options=conn_options)

    async def listen():
        wrapper = EndpointingSTT(Recognizer(capabilities=stt.STTCapabilities(True, True)), endpointer_of(Punctuation()))
        for name in ("metrics_collected", "error"):
            wrapper.on(name, lambda _, name=name: emitted.append(name))
        async with wrapper.stream(conn_options=agents.APIConnectOptions(max_retry=0)) as stream:
            stream.end_input()
            with pytest.raises(agents.APIError) if fails else nullcontext():
                async for event in stream:
                    kinds.append(event.type.value)

    emitted, kinds = [], []
    run_simulated(listen())
    assert kinds == ["preflight_transcript", "final_transcript", "end_of_speech"]
    assert emitted == ["metrics_collected"] + ["error"] * fails
