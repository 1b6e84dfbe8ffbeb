"""Record a LiveKit `AgentSession` through its events and its audio input."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracekit.live.recording.recorder import CallRecording


def record(agent: Any, call: "CallRecording") -> None:
    """Report the events and the sound of `agent`, an `AgentSession`, to `call`, and close it with the session."""
    listener = _Listener(agent, call)
    handlers = {
        "user_input_transcribed": listener.on_transcript,
        "user_state_changed": listener.on_user_state,
        "agent_state_changed": listener.on_agent_state,
        "conversation_item_added": listener.on_item,
        "close": lambda _: call.close(),
    }
    for name, handler in handlers.items():
        agent.on(name, partial(listener.handle, handler))
    listener.follow_input()


def _ago_ms(unix_time: float | None) -> float:
    return (time.time() - unix_time) * 1000 if unix_time else 0


def _tap(audio_input: Any, on_frame: Callable[[Any], None]) -> None:
    """Make an `AudioInput` show each frame that it yields to `on_frame`.

    The input stays in place and becomes an instance of a subclass. Setting `session.input.audio` to a wrapper would
    cancel the session's pending read, which ends an input that is built on an async generator.
    """
    original = type(audio_input)

    async def read(self: Any) -> Any:
        frame = await original.__anext__(self)
        on_frame(frame)
        return frame

    audio_input.__class__ = type(original.__name__, (original,), {"__anext__": read, "__slots__": ()})


class _Listener:
    def __init__(self, session: Any, call: "CallRecording") -> None:
        self._session, self._call = session, call
        self._input: Any = None
        self._taps = 0
        self._is_in_turn = False

    def handle(self, handler: Callable[[Any], None], event: Any) -> None:
        with self._call.guard():
            handler(event)
            self.follow_input()

    def follow_input(self) -> None:
        """Tap the session's present input. A room sets it during `start`, and an app may replace it later."""
        if (audio_input := self._session.input.audio) is not None and audio_input is not self._input:
            self._input, self._taps = audio_input, self._taps + 1
            _tap(audio_input, partial(self._on_frame, self._taps))

    def _on_frame(self, tap: int, frame: Any) -> None:
        if tap == self._taps:  # A new input may read from the old one.
            with self._call.guard():
                self._call.feed(frame.data, sample_rate=frame.sample_rate, channels=frame.num_channels)

    def on_transcript(self, event: Any) -> None:
        self._is_in_turn |= bool(event.transcript)
        if event.is_final:
            self._call.final(event.transcript, language=event.language)
        else:
            self._call.partial(event.transcript)

    def on_user_state(self, event: Any) -> None:
        if "speaking" in (event.old_state, event.new_state):
            # LiveKit dates this event back by the time that its voice detector waited.
            self._call.speaking(event.new_state == "speaking", ago_ms=_ago_ms(event.created_at))

    def on_agent_state(self, event: Any) -> None:
        if event.new_state in ("thinking", "speaking") and event.old_state not in ("thinking", "speaking"):
            self._end_turn()
        if "speaking" in (event.old_state, event.new_state):
            self._call.agent_speaking(event.new_state == "speaking")

    def on_item(self, event: Any) -> None:
        role = getattr(event.item, "role", None)  # A hand-off between agents has none.
        if role == "user":
            self._end_turn()
        elif role == "assistant" and (text := event.item.text_content):
            self._call.agent_said(text, ago_ms=_ago_ms(event.item.metrics.get("started_speaking_at")))

    def _end_turn(self) -> None:
        """LiveKit has no event for this. It adds the user's message or, in an app that answers by itself, replies."""
        if self._is_in_turn:
            self._is_in_turn = False
            self._call.turn_ended()
