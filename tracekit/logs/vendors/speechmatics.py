"""Speechmatics. A partial covers the audio since the last final.

In the real-time API a final is a word or two of that audio. In the agent API it is a whole segment.
"""

from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, SegmentCounter, Update, milliseconds, speaker_label

TRANSCRIPTS = ("AddPartialTranscript", "AddTranscript")
SEGMENTS = ("AddPartialSegment", "AddSegment")


class Speechmatics:
    OPENING: str | None = "RecognitionStarted"

    def __init__(self) -> None:
        self._segments = SegmentCounter()
        self._channels: dict[str | None, int] = {}  # Named channels, numbered in order of appearance.
        self._newest_word_ms: dict[int, int] = {}  # Where the last word of each channel's newest partial starts.
        self._kinds: tuple[str, str] | None = None

    @staticmethod
    def recognises(message: Payload) -> bool:
        return message.get("message") in (*TRANSCRIPTS, *SEGMENTS)

    def read(self, message: Payload) -> Iterator[Update]:
        if not self.recognises(message):
            return
        kind = message["message"]
        # A session may send the same words in both forms, so only the form that comes first is read.
        self._kinds = self._kinds or (TRANSCRIPTS if kind in TRANSCRIPTS else SEGMENTS)
        if kind in self._kinds:
            channel = self._channels.setdefault(message.get("channel"), len(self._channels))
            read = self._transcript if kind in TRANSCRIPTS else self._segment
            yield read(message, kind in ("AddTranscript", "AddSegment"), channel)

    def _transcript(self, message: Payload, is_final: bool, channel: int) -> Update:
        metadata = message["metadata"]
        words = [result for result in message.get("results") or () if result.get("type") != "punctuation"]
        first, last = (words[0], words[-1]) if words else (metadata, metadata)
        heard_ms = round(metadata["end_time"] * 1000)
        if not is_final:
            self._newest_word_ms[channel] = round(last["start_time"] * 1000) if words else -1
        # A final that covers less than the partial before it would seem to take words back.
        # The service follows it at once with a partial that has them.
        takes_back = is_final and self._newest_word_ms.get(channel, -1) >= heard_ms
        return Update(
            self._segments.number(is_final, channel),
            metadata["transcript"],
            is_final,
            heard_ms=heard_ms,
            start_ms=milliseconds(first["start_time"]),
            end_ms=milliseconds(last["end_time"]),
            shown=not takes_back,
            channel=channel,
            speaker=speaker_label(first["alternatives"][0].get("speaker")) if words else None,
        )

    def _segment(self, message: Payload, is_final: bool, channel: int) -> Update:
        segment, metadata = message["segment"], message["metadata"]
        end_ms = milliseconds(metadata["end_time"])
        return Update(
            self._segments.number(is_final, channel),
            segment["transcript"],
            is_final,
            heard_ms=end_ms,
            start_ms=milliseconds(metadata["start_time"]),
            end_ms=end_ms,
            channel=channel,
            speaker=speaker_label(segment.get("speaker")),
        )
