"""LiveKit Agents, with any recognizer: the events of an `AgentSession`, or the `SpeechEvent`s of its STT stream.

A final closes a segment, not a turn. Only a `SpeechEvent` has audio times, and only a session has the replies.
"""

from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, SegmentCounter, Update, milliseconds, speaker_label

TRANSCRIBED = "user_input_transcribed"
SPEECH_EVENTS = ("interim_transcript", "preflight_transcript", "final_transcript")


class LiveKit:
    OPENING: str | None = None

    def __init__(self) -> None:
        self._segments, self._replies = SegmentCounter(), 0
        self._reads_session: bool | None = None

    @staticmethod
    def recognises(message: Payload) -> bool:
        kind = message.get("type")
        return kind == TRANSCRIBED or (kind in SPEECH_EVENTS and "alternatives" in message)

    def read(self, message: Payload) -> Iterator[Update]:
        kind, speaks = message.get("type"), message.get("new_state") == "speaking"
        if self.recognises(message):
            yield from self._transcript(message)
        elif kind == "start_of_speech" or (kind == "user_state_changed" and speaks):
            yield Update(self._segments.number(False), "", False, shown=False, starts_speech=True)
        elif kind == "agent_state_changed" and speaks:
            self._replies += 1
            yield Update(self._replies, "", False, by_agent=True)
        elif kind == "conversation_item_added" and message["item"].get("role") == "assistant":
            text = " ".join(part for part in message["item"]["content"] if isinstance(part, str))
            yield Update(self._replies, text, True, by_agent=True)
            self._replies += 1

    def _transcript(self, message: Payload) -> Iterator[Update]:
        of_session = message["type"] == TRANSCRIBED
        if self._reads_session is None:  # A log of both has each transcript twice, so the first kind is read.
            self._reads_session = of_session
        if of_session != self._reads_session:
            return
        if of_session:
            data, text, is_final = message, message["transcript"], message["is_final"]
        else:
            data = (message["alternatives"] or [{"text": ""}])[0]
            text, is_final = data["text"], message["type"] == "final_transcript"
        if is_final and not text:  # The session ignores these too, and keeps the interim text.
            return
        # A plug-in that has no times leaves them at 0, or gives both the stream's offset.
        has_times = data.get("end_time", 0) > data.get("start_time", 0)
        end_ms = milliseconds(data["end_time"]) if has_times else None
        yield Update(
            self._segments.number(is_final),
            text,
            is_final,
            heard_ms=end_ms,
            start_ms=milliseconds(data["start_time"]) if has_times else None,
            end_ms=end_ms,
            speaker=speaker_label(data.get("speaker_id")),
        )
