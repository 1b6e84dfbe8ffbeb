"""The adapters inside the real frameworks, with scripted speech-to-text and no network."""

import asyncio
import time

import pytest

from tracekit import Endpointer, Policy

SURE, NEVER = Policy(0, 200, 30_000), Policy(1, 200, 600)


@pytest.fixture
def load(trained_run):
    return lambda policy: Endpointer.load(trained_run / "detector", policy=policy)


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
        return await asyncio.wait_for(committed, 20)  # Less than SURE's timeout.
    finally:
        await session.aclose()


@pytest.mark.parametrize(
    ("policy", "fails", "least_s"), [(SURE, False, 0.15), (NEVER, False, 0.55), (Policy(0, 0, 600), True, 0.55)]
)
def test_livekit_takes_the_delay_when_sure_and_else_the_timeout(load, monkeypatch, policy, fails, least_s):
    pytest.importorskip("livekit.agents")
    from tracekit.live.livekit import TurnDetector

    endpointer = load(policy)
    if fails:
        monkeypatch.setattr(endpointer.detector.network, "resume", lambda *_: 1 / 0)
    text, waited_s = asyncio.run(livekit_turn(TurnDetector(endpointer), "Call my sister."))
    assert text == "Call my sister."
    assert waited_s > least_s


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
    ("policy", "script", "turns"),
    [
        (SURE, ["start", "call my~", 0.3, "call my sister", "stop", 1.5], ["call my sister"]),
        (SURE, ["start", "call my sister~", "stop", 0.7, "Call my sister.", 1.0], ["Call my sister."]),
        (Policy(1, 200, 1200), ["start", "call my", "stop", 0.3, "start", "sister", "stop", 2.0], ["call my sister"]),
        (NEVER, ["start", "one", "stop", 1.2, "start", "two", "stop", 1.2], ["one", "two"]),
    ],
    ids=["sure", "words still interim are not lost", "a pause is not cut off", "timeout"],
)
def test_pipecat_ends_turns_by_the_policy(load, policy, script, turns):
    pytest.importorskip("pipecat")
    assert asyncio.run(pipecat_turns(load(policy), script)) == turns
