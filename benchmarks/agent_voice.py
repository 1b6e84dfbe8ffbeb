"""Local stand-ins for an agent's language model, voice and loudspeaker. They answer every turn with one line."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

THINKING_S = 0.3
WORD_S = 0.3
RATE = 16_000
WORD_SOUND = b"\x10\x10" * round(WORD_S * RATE)


def pipecat_voice(line: str) -> list[Any]:
    """The processors that follow the user aggregator. The last is a real output transport."""
    from pipecat.frames import frames
    from pipecat.processors.frame_processor import FrameProcessor
    from pipecat.transports.base_output import BaseOutputTransport
    from pipecat.transports.base_transport import TransportParams

    class Voice(FrameProcessor):
        async def process_frame(self, frame: Any, direction: Any) -> None:
            await super().process_frame(frame, direction)
            if not isinstance(frame, frames.LLMContextFrame):
                return await self.push_frame(frame, direction)
            await asyncio.sleep(THINKING_S)  # An interruption cancels this.
            await self.push_frame(frames.TTSStartedFrame())
            for word in line.split():
                await self.push_frame(frames.TTSTextFrame(word, "word"))
                await self.push_frame(frames.TTSAudioRawFrame(WORD_SOUND, RATE, 1))
            await self.push_frame(frames.TTSStoppedFrame())

    class Loudspeaker(BaseOutputTransport):
        async def start(self, frame: Any) -> None:
            await super().start(frame)
            await self.set_transport_ready(frame)

        async def write_audio_frame(self, frame: Any) -> bool:
            await asyncio.sleep(frame.num_frames / frame.sample_rate)
            return True

    return [Voice(), Loudspeaker(TransportParams(audio_out_enabled=True, audio_out_sample_rate=RATE))]


def give_livekit_voice(session: Any, agent: Any, line: str) -> None:
    """Make `agent` reply through the session's own pipeline. The session must have been given `livekit_model()`."""
    from livekit import rtc
    from livekit.agents.voice import io

    class Loudspeaker(io.AudioOutput):
        def __init__(self) -> None:
            super().__init__(label="loudspeaker", capabilities=io.AudioOutputCapabilities(pause=False))
            self._began_s: float | None = None
            self._length_s = 0.0

        async def capture_frame(self, frame: Any) -> None:
            await super().capture_frame(frame)
            if self._began_s is None:
                self._began_s, self._length_s = time.time(), 0.0
                self.on_playback_started(created_at=self._began_s)
            self._length_s += frame.duration

        def flush(self) -> None:
            super().flush()
            asyncio.get_running_loop().call_later(self._length_s, self._finish, self._began_s, False)

        def clear_buffer(self) -> None:
            self._finish(self._began_s, True)

        def _finish(self, began_s: float | None, interrupted: bool) -> None:
            if began_s is not None and began_s == self._began_s:
                self._began_s = None
                self.on_playback_finished(playback_position=time.time() - began_s, interrupted=interrupted)

    async def think(*_: Any) -> str:
        await asyncio.sleep(THINKING_S)
        return line

    async def speak(text: AsyncIterator[str], _: Any) -> AsyncIterator[Any]:
        for _word in "".join([piece async for piece in text]).split():
            yield rtc.AudioFrame(WORD_SOUND, RATE, 1, len(WORD_SOUND) // 2)

    agent.llm_node, agent.tts_node, session.output.audio = think, speak, Loudspeaker()


def livekit_model() -> Any:
    """A session replies only if it has a language model. This one is never asked."""
    from livekit.agents import llm

    class Model(llm.LLM):
        def chat(self, **_: Any) -> Any:
            raise AssertionError("The agent's llm_node answers.")

    return Model()
