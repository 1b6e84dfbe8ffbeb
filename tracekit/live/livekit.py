"""A tracekit detector in LiveKit Agents, as a wrapper around the session's speech-to-text.

    stt = EndpointingSTT(stt, "run/detector")
    session = AgentSession(stt=stt, vad=vad, turn_handling=stt.turn_handling())

LiveKit shows a turn detector no interims, asks it nothing in a turn without a final, and has only two waits. Its
manual mode turns interruptions off. But it lets a recognizer end the turns, and there both audio and text pass by.
"""

import asyncio
import copy
import time
from dataclasses import replace
from typing import Any

from tracekit.errors import TracekitError, missing_extra, require_range
from tracekit.live.call import Call, as_endpointer
from tracekit.live.endpointer import Endpointer
from tracekit.live.late_final import CommittedInterim
from tracekit.util.files import PathLike

try:
    from livekit import rtc
    from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, NOT_GIVEN, utils
    from livekit.agents.stt import STT, RecognizeStream, SpeechEvent, SpeechEventType
except ImportError:
    raise missing_extra("The LiveKit adapter", "livekit") from None

FINAL, PREFLIGHT = SpeechEventType.FINAL_TRANSCRIPT, SpeechEventType.PREFLIGHT_TRANSCRIPT
TRANSCRIPTS = (SpeechEventType.INTERIM_TRANSCRIPT, PREFLIGHT, FINAL)


class EndpointingSTT(STT):
    """A streaming recognizer whose turns a tracekit detector ends, as `score` measured it. Make one for each session.

    Args:
        stt: Any streaming LiveKit recognizer. Its own ends of speech are ignored.
        detector: A detector's folder, or an Endpointer whose models and settings to use.
        final_wait_ms: How long after the speech the recognizer's final may come, if that can exceed a second (or two
            seconds, for a recognizer that sends no interims).
    """

    def __init__(self, stt: STT, detector: PathLike | Endpointer, *, final_wait_ms: float | None = None) -> None:
        if not isinstance(stt, STT):
            raise TracekitError(f"EndpointingSTT takes an STT object first, such as inference.STT(...); not {stt!r}.")
        if not stt.capabilities.streaming:
            raise TracekitError(f"{stt.label} does not stream. Wrap it first in stt.StreamAdapter(stt=..., vad=...).")
        require_range("final_wait_ms", final_wait_ms, 0, 60_000)
        capabilities = copy.copy(stt.capabilities)
        capabilities.chat_context = True  # So that LiveKit passes on the agent's lines.
        super().__init__(capabilities=capabilities)
        self.wrapped_stt, self._endpointer, self._final_wait_ms = stt, as_endpointer(detector), final_wait_ms
        self._agent_line = ""
        stt.on("metrics_collected", self._forward_metrics)
        stt.on("error", self._forward_error)

    def turn_handling(self) -> dict[str, Any]:
        """`AgentSession`'s `turn_handling`: this recognizer ends the turns, and LiveKit adds no wait of its own."""
        return {"turn_detection": "stt", "endpointing": {"min_delay": 0.0}}

    @property
    def model(self) -> str:
        return self.wrapped_stt.model

    @property
    def provider(self) -> str:
        return self.wrapped_stt.provider

    def stream(self, *, language: Any = NOT_GIVEN, conn_options: Any = DEFAULT_API_CONNECT_OPTIONS) -> RecognizeStream:
        call = Call(self._endpointer, lambda: self._agent_line)
        call.transcript.stated_wait_ms = self._final_wait_ms
        return _EndpointingStream(self, call, language, conn_options)

    def prewarm(self) -> None:
        self.wrapped_stt.prewarm()

    async def aclose(self) -> None:
        self.wrapped_stt.off("metrics_collected", self._forward_metrics)
        self.wrapped_stt.off("error", self._forward_error)

    async def _recognize_impl(self, buffer: Any, **options: Any) -> SpeechEvent:
        return await self.wrapped_stt.recognize(buffer, **options)

    def _update_session_keyterms(self, keyterms: list[str]) -> None:
        self.wrapped_stt._update_session_keyterms(keyterms)

    def _push_conversation_item(self, event: Any) -> None:
        if getattr(event.item, "role", None) == "assistant":
            self._agent_line = event.item.text_content or self._agent_line
        if self.wrapped_stt.capabilities.chat_context:
            self.wrapped_stt._push_conversation_item(event)

    def _forward_metrics(self, metrics: Any) -> None:
        self.emit("metrics_collected", metrics)

    def _forward_error(self, error: Any) -> None:
        if error.recoverable:  # Any other also ends our own stream, which reports it.
            self.emit("error", error)


def _with_text(event: SpeechEvent, text: str) -> SpeechEvent:
    return replace(event, alternatives=[replace(event.alternatives[0], text=text)])


class _EndpointingStream(RecognizeStream):
    """Passes on the recognizer's transcripts, and adds an end of speech when the turn is over.

    The newest final is first passed on as a preflight transcript, on which LiveKit may start the reply. As a final it
    goes out with the end of speech. LiveKit drops the events of a backchannel, and if it got an end of speech without
    a final, it would commit the next turn at its first pause.
    """

    def __init__(self, stt: EndpointingSTT, call: Call, language: Any, conn_options: Any) -> None:
        super().__init__(stt=stt, conn_options=replace(conn_options, max_retry=0))  # The wrapped stream retries.
        self._wrapped_stt, self._call = stt.wrapped_stt, call
        self._options = {"language": language, "conn_options": conn_options}
        self._interim: SpeechEvent | None = None
        self._held_final: SpeechEvent | None = None
        self._committed: CommittedInterim | None = None
        self._decided_on: str | None = None  # The text of the last decision that had to wait for a final.

    async def _run(self) -> None:
        async with self._wrapped_stt.stream(**self._options) as self._wrapped:
            self._wrapped.start_time_offset = self.start_time_offset
            reading = asyncio.create_task(self._read_transcripts())
            tasks = [reading, *map(asyncio.create_task, (self._pass_audio(), self._call.keep_time(self._act)))]
            try:
                for task in asyncio.as_completed(tasks):
                    await task
                    if reading.done():
                        break
                await reading
            finally:
                await utils.aio.cancel_and_wait(*tasks)
                self._end_turn()  # No words are left behind when the recognizer stops or fails.

    async def _pass_audio(self) -> None:
        async for frame in self._input_ch:
            if isinstance(frame, rtc.AudioFrame):
                self._wrapped.push_frame(frame)
                self._call.add_audio(frame.data, frame.sample_rate, frame.num_channels)
                await self._act()
            else:
                self._wrapped.flush()
        self._wrapped.end_input()

    async def _read_transcripts(self) -> None:
        async for received in self._wrapped:
            if received.type not in TRANSCRIPTS or not received.alternatives:
                continue
            event = self._without_committed_words(received)
            if (text := event.alternatives[0].text).strip():
                self._release_final()
            if event.type == FINAL:
                self._call.add_final(text)
                self._interim = None
                if text.strip():
                    self._held_final, event = event, replace(event, type=PREFLIGHT)
            else:
                self._call.add_interim(text)
                self._interim = event
            if text.strip() or not self._held_final:
                self._event_ch.send_nowait(event)
            await self._act()

    def _without_committed_words(self, event: SpeechEvent) -> SpeechEvent:
        if self._committed is None:
            return event
        new_part = self._committed.new_part(event.alternatives[0].text, self._call.time_ms)
        if new_part is None or event.type == FINAL:
            self._committed = None
        if new_part is None:
            return event
        return _with_text(event, new_part if self._call.has_heard_speech else "")

    async def _act(self) -> None:
        call = self._call
        if call.is_over:
            self._end_turn()
        elif call.is_speaking:
            self._decided_on = None
        elif call.is_decided and call.transcript.text != self._decided_on:
            if self._decided_on is None and getattr(self._wrapped_stt.capabilities, "manual_flush", False):
                self._wrapped.flush()
            self._decided_on = call.transcript.text
            if self._interim and call.transcript.interim:
                self._event_ch.send_nowait(replace(self._interim, type=PREFLIGHT))

    def _end_turn(self) -> None:
        call = self._call
        if self._interim and call.transcript.interim:  # Its final is overdue, so it stands in for that.
            self._held_final = replace(self._interim, type=FINAL)
            self._committed = CommittedInterim(call.transcript.interim, call.time_ms)
        if call.transcript.text:
            end = SpeechEvent(SpeechEventType.END_OF_SPEECH)
            if call.speech_end_ms is not None:
                end.speech_end_time = time.time() - (call.time_ms - call.speech_end_ms) / 1000
                if self._held_final:
                    self._held_final.speech_end_time = end.speech_end_time
            self._release_final()
            self._event_ch.send_nowait(end)
        self._interim = self._decided_on = None
        call.next_turn()

    def _release_final(self) -> None:
        if self._held_final:
            self._event_ch.send_nowait(self._held_final)
            self._held_final = None
