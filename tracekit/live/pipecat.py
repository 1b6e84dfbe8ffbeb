"""A tracekit detector as a Pipecat turn-stop strategy.

UserTurnStrategies(stop=[TurnStopStrategy("run/detector", context)])
"""

import asyncio
from typing import Any

from tracekit.errors import missing_extra
from tracekit.live.call import Call, as_endpointer
from tracekit.live.endpointer import Endpointer
from tracekit.text import normalize
from tracekit.util.files import PathLike

try:
    from pipecat.frames import frames
    from pipecat.turns import types
    from pipecat.turns.user_stop.base_user_turn_stop_strategy import BaseUserTurnStopStrategy
except ImportError:
    raise missing_extra("The Pipecat strategy", "pipecat") from None

# Pipecat 1.15 brought these frames and the present way to report and to speculate.
BACKCHANNEL = getattr(frames, "UserBackchannelFrame", ())
RESPONSE_CANCEL = getattr(frames, "UserTurnResponseCancelFrame", ())
CAN_SPECULATE = hasattr(BaseUserTurnStopStrategy, "start_user_turn_speculation")


class TurnStopStrategy(BaseUserTurnStopStrategy):
    """Ends the user's turn as `score` measured it, from the pipeline's audio, interims and finals.

    Pipecat gives the language model only finals, so a turn that the detector has ended stays open until its last
    words are final. Meanwhile the reply is started on the interim text, and it is used if the final says the same.

    Args:
        detector: A detector's folder, or an Endpointer whose models and settings to use.
        context: The pipeline's `LLMContext`, for a detector that reads the agent's last line.
    """

    def __init__(self, detector: PathLike | Endpointer, context: Any = None) -> None:
        super().__init__()
        self.wait_for_transcript = True  # Pipecat turns this off for a speech-to-speech model, which needs no text.
        self._call = Call(as_endpointer(detector), lambda: context.get_messages() if context else ())
        self._clock: asyncio.Task[None] | None = None
        self._is_open = self._has_reported = False
        self._speculated_on: str | None = None  # The normalised text that a reply has been started on.

    @property
    def decision_scheduled(self) -> bool:
        return self._call.is_in_turn and not self._has_reported

    async def setup(self, setup: Any) -> None:
        await super().setup(setup)
        self._clock = self.create_task(self._call.keep_time(self._act))

    async def cleanup(self) -> None:
        if self._clock:
            await self.cancel_task(self._clock)
            self._clock = None
        await super().cleanup()

    async def handle_user_turn_started(self) -> None:
        self._is_open = True

    async def handle_user_turn_stopped(self) -> None:
        self._is_open = self._has_reported = False
        self._call.next_turn()
        await self._withdraw_speculation()

    async def process_frame(self, frame: Any) -> None:
        call = self._call
        if isinstance(frame, frames.InputAudioRawFrame):
            call.add_audio(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            call.report_speech_start(frame.start_secs * 1000)
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            call.report_speech_end(frame.stop_secs * 1000)
        elif isinstance(frame, frames.STTMetadataFrame):
            call.transcript.stated_wait_ms = frame.ttfs_p99_latency * 1000
        elif isinstance(frame, frames.InterimTranscriptionFrame):
            call.add_interim(frame.text if self._is_open else "")
        elif isinstance(frame, frames.TranscriptionFrame) and self._is_open:
            call.add_final(frame.text, frame.finalized)
        elif isinstance(frame, (frames.TranscriptionFrame, BACKCHANNEL)):
            self._discard_segment()
        elif isinstance(frame, RESPONSE_CANCEL):
            self._speculated_on = None
            return
        else:
            return
        await self._act()

    def _discard_segment(self) -> None:
        """Leave out a backchannel. The start strategies see each frame first, so words that open no turn are one."""
        self._call.add_final("")
        if not self._is_open and not self._call.is_speaking:
            self._call.next_turn()

    async def _act(self) -> None:
        """Tell Pipecat what follows from the call's present state."""
        call = self._call
        if self._speculated_on and (call.is_speaking or self._speculated_on != normalize(call.transcript.text)):
            await self._withdraw_speculation()
        if not (call.is_over if self.wait_for_transcript else call.is_decided):
            self._has_reported = False
            if CAN_SPECULATE and self._is_open and call.is_decided and call.transcript.interim:
                await self._speculate(call.transcript.text)
        elif not self._is_open:
            call.next_turn()
        elif not self._has_reported:
            self._has_reported = True
            await self._report()

    async def _report(self) -> None:
        is_confirmed = self._speculated_on == normalize(self._call.transcript.finals)
        if is_confirmed:
            self._speculated_on = None
        await self._withdraw_speculation()
        if CAN_SPECULATE:
            await self.report_user_turn_stopped(confirms_speculation=is_confirmed)
        else:
            await self.trigger_user_turn_stopped()

    async def _speculate(self, text: str) -> None:
        if (normalized := normalize(text)) and self._speculated_on is None:
            self._speculated_on = normalized
            await self.start_user_turn_speculation(types.UserTurnSpeculation(text=text))

    async def _withdraw_speculation(self) -> None:
        if self._speculated_on is not None:
            self._speculated_on = None
            await self.cancel_user_turn_speculation()
