"""The adapters inside the real frameworks, with scripted speech-to-text and no network."""

import asyncio
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from made_up import conversations
from tracekit import Endpointer, Moment, Policy
from tracekit.detectors.baselines import WordCount
from tracekit.detectors.combiner import Combiner
from tracekit.detectors.detector import Detector, Mode
from tracekit.live.livekit import TurnDetector
from tracekit.text import normalize

FINISHED, UNFINISHED = "Call my sister please.", "call my"
LONG_MS = 30_000  # No test waits this long.


@pytest.fixture
def load(trained_run):
    """The trained language model alone, with a threshold between its answers for the two texts."""
    trained = Endpointer.load(trained_run / "detector").detector
    low, high = trained.members[0].ask([Moment(normalize(text), text) for text in (UNFINISHED, FINISHED)])
    assert low < high

    def endpointer(timeout_ms):
        modes = {"text": Mode(Policy((low + high) / 2, 200, timeout_ms))}
        return Endpointer(replace(trained, members=trained.members[:1], combines=False, modes=modes, two_step=None))

    return endpointer


async def livekit_turn(detector, words):
    """Say `words` into a real session. Returns the turn that it commits and the delay that it chose."""
    from livekit import agents, rtc
    from livekit.agents import stt, vad
    from livekit.agents.voice.io import AudioInput

    class Silence(AudioInput):
        async def __anext__(self):
            await asyncio.sleep(0.02)
            return rtc.AudioFrame(bytes(640), 16_000, 1, 320)

    stopped, committed = asyncio.Event(), asyncio.get_running_loop().create_future()

    class VoiceStream(vad.VADStream):
        async def _main_task(self):
            for kind in (vad.VADEventType.START_OF_SPEECH, vad.VADEventType.END_OF_SPEECH):
                await asyncio.sleep(0.2)
                self._event_ch.send_nowait(vad.VADEvent(kind, 0, 0, 0.2, 0))
            self._vad.ended_at = time.monotonic()
            stopped.set()
            await asyncio.Event().wait()

    class Voice(vad.VAD):
        def stream(self):
            return VoiceStream(self)

    class TextStream(stt.RecognizeStream):
        async def _run(self):
            await stopped.wait()
            heard = [stt.SpeechData(language="en", text=words, confidence=1)]
            self._event_ch.send_nowait(stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=heard))
            await asyncio.Event().wait()

    class Text(stt.STT):
        async def _recognize_impl(self, *args, **kwargs):
            raise NotImplementedError

        def stream(self, *, language=None, conn_options):
            return TextStream(stt=self, conn_options=conn_options)

    class Agent(agents.Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            committed.set_result((new_message.text_content, time.monotonic() - voice.ended_at))

    voice = Voice(capabilities=vad.VADCapabilities(update_interval=0.1))
    session = agents.AgentSession(
        stt=Text(capabilities=stt.STTCapabilities(streaming=True, interim_results=True)),
        vad=voice,
        turn_handling=detector.turn_handling() | {"interruption": {"mode": "vad"}},
    )
    session.input.audio = Silence(label="silence")
    await session.start(Agent(instructions=""))
    try:
        return await asyncio.wait_for(committed, 20)
    finally:
        await session.aclose()


@pytest.mark.parametrize(
    ("words", "timeout_ms", "fails", "least_s"),
    [(FINISHED, LONG_MS, False, 0.15), (UNFINISHED, 1500, False, 1.45), (FINISHED, 1500, True, 1.45)],
)
def test_livekit_takes_the_delay_when_sure_and_else_the_timeout(load, monkeypatch, words, timeout_ms, fails, least_s):
    pytest.importorskip("livekit.agents")
    endpointer = load(timeout_ms)
    if fails:
        monkeypatch.setattr(endpointer.detector.members[0].network, "resume", lambda *_: 1 / 0)
    text, waited_s = asyncio.run(livekit_turn(TurnDetector(endpointer), words))
    assert text == words
    assert waited_s > least_s


def livekit_wait_ms(detector, text):
    """The wait that LiveKit chooses from the adapter's answers."""
    chat = SimpleNamespace(items=[SimpleNamespace(type="message", role="user", text_content=text)])
    is_sure = asyncio.run(detector.predict_end_of_turn(chat)) >= asyncio.run(detector.unlikely_threshold("en"))
    return round(1000 * detector.turn_handling()["endpointing"]["min_delay" if is_sure else "max_delay"])


def test_livekit_keeps_to_the_budget_on_new_turns_and_is_no_slower_than_a_timer(trained_run):
    adapter, cut_off, pauses_ms, waits_ms = TurnDetector(trained_run / "detector"), 0, [], []
    for trace in conversations(700, seed=5)[400:]:
        said = 0
        for span, following in zip(trace.speech, [*trace.speech[1:], None], strict=True):
            said += (span.end_ms - span.start_ms) // 300
            wait_ms = livekit_wait_ms(adapter, " ".join(trace.final.split()[:said]))
            if following:
                pauses_ms.append(following.start_ms - span.end_ms)
                cut_off += pauses_ms[-1] > wait_ms
            else:
                waits_ms.append(wait_ms)
    assert cut_off <= 0.06 * len(pauses_ms)
    assert sum(waits_ms) / len(waits_ms) <= 1.1 * sorted(pauses_ms)[-1 - cut_off]


async def pipecat_turns(endpointer, script):
    """Send the script through a real user aggregator. Returns the messages that reach the context."""
    from pipecat.frames import frames
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator, LLMUserAggregatorParams
    from pipecat.tests.utils import SleepFrame, run_test
    from pipecat.turns.user_turn_strategies import UserTurnStrategies

    from tracekit.live.pipecat import TurnStopStrategy

    context, stopped_by = LLMContext([{"role": "assistant", "content": "Whom shall I call?"}]), []
    strategy = TurnStopStrategy(endpointer, context)
    aggregator = LLMUserAggregator(
        context, params=LLMUserAggregatorParams(user_turn_strategies=UserTurnStrategies(stop=[strategy]))
    )

    @aggregator.event_handler("on_user_turn_stopped")
    async def record(aggregator, by, message):
        if by is strategy:
            stopped_by.append(message.content)

    def frame(step):
        if isinstance(step, float):
            return SleepFrame(step)
        if step in ("start", "stop"):
            return (
                frames.VADUserStartedSpeakingFrame()
                if step == "start"
                else frames.VADUserStoppedSpeakingFrame(stop_secs=0.1)
            )
        return (frames.InterimTranscriptionFrame if step.endswith("~") else frames.TranscriptionFrame)(
            step.rstrip("~"), "", ""
        )

    await run_test(
        aggregator, frames_to_send=[frame(part) for step in script for part in (step, 0.03)], start_timeout=20
    )
    return stopped_by


@pytest.mark.parametrize(
    ("timeout_ms", "script", "turns"),
    [
        (LONG_MS, ["start", "call my~", 0.3, FINISHED, "stop", 1.5], [FINISHED]),
        (LONG_MS, ["start", UNFINISHED, "stop", 1.0], []),
        (LONG_MS, ["start", "call my sister please~", "stop", 0.7, FINISHED, 1.0], [FINISHED]),
        (LONG_MS, ["start", UNFINISHED, "stop", 0.5, "start", "sister please", "stop", 1.5], ["call my sister please"]),
        (600, ["start", UNFINISHED, "stop", 1.2, "start", UNFINISHED, "stop", 1.2], [UNFINISHED] * 2),
    ],
    ids=["sure", "unsure", "words still interim are not lost", "a pause is not cut off", "timeout"],
)
def test_pipecat_ends_turns_by_the_policy(load, timeout_ms, script, turns):
    pytest.importorskip("pipecat")
    assert asyncio.run(pipecat_turns(load(timeout_ms), script)) == turns


def going_by(weights, bias):
    """An Endpointer that weighs only these timing features. It waits 400 ms when it is sure, and else very long."""
    modes = {"text": Mode(Policy.graded([(0.1, LONG_MS), (0.9, 400)]), Combiner(weights, bias))}
    return Endpointer(Detector("timing", (WordCount("word-count"),), combines=True, modes=modes))


@pytest.mark.parametrize(
    ("weights", "bias", "script", "turns"),
    [
        ({"gaps_so_far": 20}, -5, ["start", "one", "stop", 0.8, "start", "two", "stop", 1.5], ["one two"]),
        ({"gaps_so_far": -20}, 5, ["start", "one", "stop", 0.05, "start", "two", "stop", 1.0], []),
    ],
    ids=["a pause makes it sure", "a pause makes it unsure"],
)
def test_pipecat_gives_the_graded_policy_the_whole_turns_timing(weights, bias, script, turns):
    pytest.importorskip("pipecat")
    assert asyncio.run(pipecat_turns(going_by(weights, bias), script)) == turns
