"""Play a call through real Pipecat or LiveKit, with its own local voice detector and a scripted recognizer."""

import asyncio
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from agent_voice import give_livekit_voice, livekit_model, pipecat_voice
from tracekit import Endpointer, Recorder

PIECE_MS = 20


class Event(NamedTuple):
    """What the recognizer sends at `time_ms`: an "interim" or a "final". In Pipecat, `kind` may also be a frame."""

    time_ms: int
    kind: Any
    text: str = ""


class Turn(NamedTuple):
    """A user's message, and when the framework handed it on."""

    time_ms: float
    text: str


@dataclass
class Playback:
    """A call's audio and events, and the turns that came of them."""

    pcm: np.ndarray
    events: list[Event]
    rate: int = 16_000
    agent_line: str = "How can I help?"
    reply: str = ""  # If given, the agent says this aloud after each turn.
    recorder: Recorder | None = None
    turns: list[Turn] = field(default_factory=list)
    _began: float = 0.0

    def pieces(self) -> Iterator[tuple[float, bytes, list[Event]]]:
        """The seconds to wait before each piece, its samples, and the events that follow it."""
        self._began, length = asyncio.get_running_loop().time(), PIECE_MS * self.rate // 1000
        events = deque(sorted(self.events, key=lambda event: event.time_ms))
        for start in range(0, len(self.pcm) - length + 1, length):
            end_ms = (start + length) * 1000 // self.rate
            due = [events.popleft() for event in list(events) if event.time_ms <= end_ms]
            yield max(0, end_ms - self._now_ms) / 1000, self.pcm[start : start + length].tobytes(), due

    @property
    def _now_ms(self) -> float:
        return (asyncio.get_running_loop().time() - self._began) * 1000

    def note_turn(self, text: str) -> None:
        self.turns.append(Turn(self._now_ms, text))


async def through_pipecat(
    endpointer: Endpointer | int, playback: Playback, start: list | None = None, passes_audio: bool = True
) -> list:
    """Returns the frames that left the user aggregator. Without `passes_audio`, the events must tell of the speech."""
    from pipecat.audio.vad.silero import SileroVADAnalyzer
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineParams
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator, LLMUserAggregatorParams
    from pipecat.tests.utils import SleepFrame, run_test
    from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
    from pipecat.turns.user_turn_strategies import UserTurnStrategies

    from tracekit.live.pipecat import TurnStopStrategy

    context = LLMContext()
    if isinstance(endpointer, int):  # The timer starts when the voice detector has waited its own 200 ms.
        strategy = SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=(endpointer - 200) / 1000)
    else:
        strategy = TurnStopStrategy(endpointer, context)
    parameters = LLMUserAggregatorParams(
        user_turn_strategies=UserTurnStrategies(start=start, stop=[strategy]),
        vad_analyzer=SileroVADAnalyzer() if passes_audio else None,
    )
    aggregator = LLMUserAggregator(context, params=parameters)
    context.add_message({"role": "assistant", "content": [{"type": "text", "text": playback.agent_line}]})

    @aggregator.event_handler("on_user_turn_stopped")
    async def note(_: Any, stopped_by: Any, message: Any) -> None:
        if stopped_by is strategy and message.content:
            playback.note_turn(message.content)

    def sent() -> Iterator[Any]:
        if playback.recorder:
            playback.recorder.attach(aggregator.pipeline_worker)
        kinds = {"interim": frames.InterimTranscriptionFrame, "final": frames.TranscriptionFrame}
        for seconds, pcm, events in playback.pieces():
            yield SleepFrame(seconds)
            if passes_audio:
                yield frames.InputAudioRawFrame(pcm, playback.rate, 1)
            yield from (kinds[kind](text, "", "") if isinstance(kind, str) else kind for _, kind, text in events)

    rate = PipelineParams(audio_in_sample_rate=playback.rate)
    agent = Pipeline([aggregator, *pipecat_voice(playback.reply)]) if playback.reply else aggregator
    downstream, _ = await run_test(agent, frames_to_send=sent(), pipeline_params=rate, start_timeout=60)
    return downstream


async def through_livekit(endpointer: Endpointer | int, playback: Playback, **session_options: Any) -> None:
    """`session_options` go to the `AgentSession`."""
    from livekit import agents, rtc
    from livekit.agents import inference, stt
    from livekit.agents.voice.io import AudioInput

    from tracekit.live.livekit import EndpointingSTT

    has_started, is_over, sent = asyncio.Event(), asyncio.Event(), asyncio.Queue()
    kinds = {"interim": stt.SpeechEventType.INTERIM_TRANSCRIPT, "final": stt.SpeechEventType.FINAL_TRANSCRIPT}
    pieces = playback.pieces()

    class Microphone(AudioInput):
        async def __anext__(self) -> rtc.AudioFrame:
            await has_started.wait()
            for seconds, pcm, events in pieces:
                await asyncio.sleep(seconds)
                for event in events:
                    sent.put_nowait(event)
                return rtc.AudioFrame(pcm, playback.rate, 1, len(pcm) // 2)
            is_over.set()
            raise StopAsyncIteration

    class Stream(stt.RecognizeStream):
        async def _run(self) -> None:
            while True:
                _, kind, text = await sent.get()
                self._event_ch.send_nowait(stt.SpeechEvent(kinds[kind], alternatives=[stt.SpeechData("en", text)]))
                if kind == "final":  # As real recognizers do. It must not end the turn.
                    self._event_ch.send_nowait(stt.SpeechEvent(stt.SpeechEventType.END_OF_SPEECH))

    class Recognizer(stt.STT):
        async def _recognize_impl(self, *_: Any, **__: Any) -> Any:
            raise NotImplementedError

        def stream(self, *, language: Any = None, conn_options: Any) -> Stream:
            return Stream(stt=self, conn_options=conn_options)

    class Agent(agents.Agent):
        async def on_user_turn_completed(self, turn_ctx: Any, new_message: Any) -> None:
            if not is_over.is_set():
                playback.note_turn(new_message.text_content)

    recognizer, agent = Recognizer(capabilities=stt.STTCapabilities(True, True)), Agent(instructions="")
    if isinstance(endpointer, int):
        turn_handling = {"turn_detection": "vad", "endpointing": {"min_delay": endpointer / 1000}}
    else:
        recognizer = EndpointingSTT(recognizer, endpointer)
        turn_handling = recognizer.turn_handling()
    if playback.reply:
        session_options |= {"llm": livekit_model(), "aec_warmup_duration": 0}
    # Both of these keep LiveKit on this machine: its adaptive interruption model is a hosted service.
    vad, turn_handling = inference.VAD(model="silero"), turn_handling | {"interruption": {"mode": "vad"}}
    session = agents.AgentSession(stt=recognizer, vad=vad, turn_handling=turn_handling, **session_options)
    if playback.recorder:
        playback.recorder.attach(session)
    session.input.audio = Microphone(label="playback")
    await session.start(agent)
    try:
        await session.say(playback.agent_line)
        if playback.reply:
            give_livekit_voice(session, agent, playback.reply)
        has_started.set()
        await is_over.wait()
    finally:
        await session.aclose()


# Each takes an Endpointer, or the wait in milliseconds of the framework's own silence timer.
PLAYERS = {"pipecat": through_pipecat, "livekit": through_livekit}
