"""ElevenLabs Scribe in real time. A commit closes a segment, and may be sent a second time with word times."""

from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, SegmentCounter, Update, milliseconds, speaker_label

PARTIAL = "partial_transcript"
COMMITTED = "committed_transcript"
WITH_TIMES = "committed_transcript_with_timestamps"


class ElevenLabs:
    OPENING: str | None = "session_started"

    def __init__(self) -> None:
        self._segments = SegmentCounter()
        self._without_times: int | None = None  # The committed segment whose word times may still come.
        self._with_times: str | None = None  # The text of a commit whose word times came first.

    @staticmethod
    def recognises(message: Payload) -> bool:
        return message.get("message_type") in (PARTIAL, COMMITTED, WITH_TIMES)

    def read(self, message: Payload) -> Iterator[Update]:
        if not self.recognises(message):
            return
        kind = message["message_type"]
        came_first, self._with_times = self._with_times, None
        if kind == COMMITTED and message["text"] == came_first:
            return
        repeated = self._without_times if kind == WITH_TIMES else None
        segment = self._segments.number(kind != PARTIAL) if repeated is None else repeated
        if kind != PARTIAL:
            self._without_times = segment if kind == COMMITTED else None
        if kind == WITH_TIMES and repeated is None:
            self._with_times = message["text"]
        words = [word for word in message.get("words") or () if word.get("type") == "word"] or [{}]
        end_ms = milliseconds(words[-1].get("end"))
        yield Update(
            segment,
            message["text"],
            kind != PARTIAL,
            heard_ms=end_ms,
            start_ms=milliseconds(words[0].get("start")),
            end_ms=end_ms,
            shown=repeated is None,
            speaker=speaker_label(words[0].get("speaker_id")),
        )
