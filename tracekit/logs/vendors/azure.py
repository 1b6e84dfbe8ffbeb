"""Azure Speech: the JSON of `speech.hypothesis` and `speech.phrase`, which the SDKs also give as a result's `json`."""

from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, SegmentCounter, Update, speaker_label

TICKS_PER_MS = 10_000


class Azure:
    OPENING: str | None = None

    def __init__(self) -> None:
        self._segments = SegmentCounter()

    @staticmethod
    def recognises(message: Payload) -> bool:
        return "RecognitionStatus" in message or message.keys() >= {"Text", "Offset", "Duration"}

    def read(self, message: Payload) -> Iterator[Update]:
        # NoMatch takes the hypothesis back. The other statuses are about the session, and close no phrase.
        status = message.get("RecognitionStatus")
        if not self.recognises(message) or status not in (None, "Success", "NoMatch"):
            return
        is_final, channel = status is not None, int(message.get("Channel") or 0)
        best = (message.get("NBest") or [{}])[0]  # Only the detailed output format has it.
        end_ms = round((message["Offset"] + message["Duration"]) / TICKS_PER_MS)
        yield Update(
            self._segments.number(is_final, channel),
            (best.get("Display") or message.get("DisplayText") or "") if is_final else message["Text"],
            is_final,
            heard_ms=end_ms,
            start_ms=round(message["Offset"] / TICKS_PER_MS),
            end_ms=end_ms,
            channel=channel,
            speaker=speaker_label(message.get("SpeakerId")),
        )
