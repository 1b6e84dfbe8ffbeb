"""Google Cloud Speech-to-Text, v1 and v2: a `StreamingRecognizeResponse` as JSON.

A response has at most one final result, and then interim results that are consecutive pieces of one segment.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import groupby

from tracekit.logs.vendors.update import Payload, SegmentCounter, Update, milliseconds, plain_keys, speaker_label
from tracekit.text import join


def _time_ms(record: Payload, name: str) -> int | None:
    """A protobuf Duration, written as "1.5s" or as {seconds, nanos}. v1 calls it a time, and v2 an offset."""
    duration = record.get(f"{name}time") or record.get(f"{name}offset")
    if isinstance(duration, dict):
        return milliseconds(int(duration.get("seconds") or 0) + int(duration.get("nanos") or 0) / 1e9)
    return milliseconds(duration.removesuffix("s")) if duration else None


def _kind(result: Payload) -> tuple[bool, int]:
    """Whether a result is final, and its channel. Google counts channels from 1, and leaves out false and 0."""
    return result.get("isfinal", False), max(0, int(result.get("channeltag") or 0) - 1)


class Google:
    OPENING: str | None = None

    def __init__(self) -> None:
        self._segments = SegmentCounter()

    @staticmethod
    def recognises(message: Payload) -> bool:
        match message:
            case {"results": [{"alternatives": [{"transcript": _}, *_]}, *_]}:
                return True
        return False

    def read(self, message: Payload) -> Iterator[Update]:
        for (is_final, channel), group in groupby(plain_keys(message.get("results") or []), _kind):
            results = list(group)
            best = [(result.get("alternatives") or [{}])[0] for result in results]
            words = [word for alternative in best for word in alternative.get("words") or ()] or [{}]
            yield Update(
                self._segments.number(is_final, channel),
                reduce(join, (alternative.get("transcript", "") for alternative in best)),
                is_final,
                heard_ms=_time_ms(results[-1], "resultend"),
                start_ms=_time_ms(words[0], "start"),
                end_ms=_time_ms(words[-1], "end"),
                channel=channel,
                speaker=speaker_label(words[0].get("speakerlabel")),
            )
