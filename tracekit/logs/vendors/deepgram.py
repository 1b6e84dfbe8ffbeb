"""Deepgram: `Results`, where `is_final` closes a segment, and Flux's `TurnInfo`, which holds a whole turn."""

from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, SegmentCounter, Update, milliseconds, speaker_label


class Deepgram:
    OPENING: str | None = "Connected"

    def __init__(self) -> None:
        self._segments = SegmentCounter()

    @staticmethod
    def recognises(message: Payload) -> bool:
        channel = message.get("channel")
        return message.get("type") == "TurnInfo" or (isinstance(channel, dict) and "alternatives" in channel)

    def read(self, message: Payload) -> Iterator[Update]:
        if message.get("type") == "TurnInfo":
            is_final = message["event"] == "EndOfTurn"
            heard_ms = milliseconds(message["audio_window_end"])
            yield Update(int(message["turn_index"]), message["transcript"], is_final, heard_ms)
        elif self.recognises(message):
            yield self._result(message)

    def _result(self, message: Payload) -> Update:
        best, channel = message["channel"]["alternatives"][0], int(message.get("channel_index", [0])[0])
        end = message["start"] + message["duration"]
        words = best.get("words") or [{"start": message["start"], "end": end}]
        return Update(
            self._segments.number(message["is_final"], channel),
            best["transcript"],
            message["is_final"],
            heard_ms=milliseconds(end),
            start_ms=milliseconds(words[0]["start"]),
            end_ms=milliseconds(words[-1]["end"]),
            channel=channel,
            speaker=speaker_label(words[0].get("speaker")),
        )
