"""Record a Pipecat pipeline through an observer, which sees its frames without standing in their way."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from pipecat.frames import frames
from pipecat.observers.base_observer import BaseObserver
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.stt_service import STTService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.utils.string import TextPartForConcatenation, concatenate_aggregated_text

if TYPE_CHECKING:
    from tracekit.live.recording.recorder import CallRecording

SOURCE_GONE_S = 1  # Sound from another source is taken once the first has sent none for this long.
FRAMES_REMEMBERED = 4096


def record(agent: Any, call: "CallRecording") -> None:
    """Report the frames of `agent`, a `PipelineWorker`, to `call`, and close it when the worker ends."""
    agent.add_observer(_Observer(call))


def _ago_ms(frame: Any, waited_s: float) -> float:
    return (time.time() - frame.timestamp + waited_s) * 1000


class _Observer(BaseObserver):
    def __init__(self, call: "CallRecording") -> None:
        super().__init__()
        self._call = call
        self._recognizer: Any = None
        self._sound_source: Hashable = None
        self._sound_at_s = 0.0
        self._line: list[TextPartForConcatenation] = []
        self._line_began_s = 0.0
        self._pushed: OrderedDict[int, None] = OrderedDict()  # The ids of the newest frames.

    async def on_push_frame(self, data: Any) -> None:
        with self._call.guard():
            frame = data.frame
            is_second_copy = frame.broadcast_sibling_id is not None and data.direction is FrameDirection.UPSTREAM
            if isinstance(frame, frames.TTSTextFrame):
                # The transport passes words on as they are played, and drops those that an interruption cut.
                if isinstance(data.source, BaseOutputTransport) and frame.append_to_context:
                    self._add_to_line(frame)
            elif self._is_first_push(data) and not is_second_copy:
                self._on_frame(frame, data.source)

    async def cleanup(self) -> None:
        with self._call.guard():
            self._finish_line()
        self._call.close()
        await super().cleanup()

    def _is_first_push(self, data: Any) -> bool:
        """Every processor pushes a frame on. Newer releases of Pipecat mark the first push, and older ones do not."""
        if hasattr(data, "first_push"):
            return data.first_push
        is_first = data.frame.id not in self._pushed
        self._pushed[data.frame.id] = None
        if len(self._pushed) > FRAMES_REMEMBERED:
            self._pushed.popitem(last=False)
        return is_first

    def _on_frame(self, frame: Any, source: Any) -> None:
        if isinstance(frame, frames.InputAudioRawFrame):
            self._on_sound(frame, source)
        elif isinstance(frame, frames.TranscriptionFrame | frames.InterimTranscriptionFrame):
            self._finish_line()
            self._on_transcript(frame, source)
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            self._call.speaking(True, ago_ms=_ago_ms(frame, frame.start_secs))
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self._call.speaking(False, ago_ms=_ago_ms(frame, frame.stop_secs))
        elif isinstance(frame, frames.UserStoppedSpeakingFrame):
            self._call.turn_ended()
        elif isinstance(frame, frames.BotStartedSpeakingFrame):
            self._call.agent_speaking(True)
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            self._call.agent_speaking(False)
            self._finish_line()

    def _on_sound(self, frame: Any, source: Any) -> None:
        """Follow one source, since a second track or a processor's copy would double the sound's length."""
        key, now_s = (source, frame.transport_source, getattr(frame, "user_id", None)), time.monotonic()
        if self._sound_source in (None, key) or now_s - self._sound_at_s > SOURCE_GONE_S:
            self._sound_source, self._sound_at_s = key, now_s
            self._call.feed(frame.audio, sample_rate=frame.sample_rate, channels=frame.num_channels)

    def _on_transcript(self, frame: Any, source: Any) -> None:
        """Follow the recognizer, and not a later processor that pushes a changed copy of its transcripts."""
        if self._recognizer is None or isinstance(source, STTService):
            self._recognizer = source
        if source is not self._recognizer:
            return
        if isinstance(frame, frames.TranscriptionFrame):
            self._call.final(frame.text, language=frame.language)
        else:
            self._call.partial(frame.text)

    def _add_to_line(self, frame: Any) -> None:
        if not self._line:
            self._line_began_s = time.monotonic()
        self._line.append(TextPartForConcatenation(frame.text, frame.includes_inter_frame_spaces))

    def _finish_line(self) -> None:
        parts, self._line = self._line, []
        if parts:
            ago_ms = (time.monotonic() - self._line_began_s) * 1000
            self._call.agent_said(concatenate_aggregated_text(parts), ago_ms=ago_ms)
