"""When each message of a log arrived, in milliseconds of the stream's audio.

The unit and the zero of a log's clock are unknown. Both are inferred from the audio times inside the messages,
since a message cannot arrive before the audio that it describes, and usually arrives soon after.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from tracekit.tables import Row, plain_name

# These keys give how much audio had been sent, so they need no alignment.
AUDIO_KEYS = ("audioms", "audiots", "audiotime", "audiocursor")
_NAMES = ("ts", "t", "time", "timestamp", "receivedat", "received", "arrival", "arrivaltime", "elapsed", "createdat")
KEYS = (*AUDIO_KEYS, *(name + unit for name in _NAMES for unit in ("ms", "s", "")))
PLAUSIBLE_DELAY_MS = (-100, 3000)  # The range in which the smallest delay of a log's messages should lie.


class Arrival(NamedTuple):
    """When a message arrived by the log's own clock, and the key that gave this time."""

    key: str
    value: float


def find_arrival(record: Row) -> Arrival | None:
    """The arrival time under the first of `KEYS` that the record has."""
    names = {plain_name(name): name for name, value in record.values.items() if value is not None}
    if (key := next((key for key in KEYS if key in names), None)) is None:
        return None
    text = record.text(names[key])
    if ":" in text:
        with suppress(ValueError, OverflowError):
            return Arrival(key, datetime.fromisoformat(text.strip()).timestamp())
    if (value := record.number(names[key])) is None or not 0 <= value < 1e20:
        raise record.error(f"{names[key]} is {text!r}. Give seconds, milliseconds or an ISO 8601 time.")
    return Arrival(key, value)


def _unit_ms(arrivals: Sequence[Arrival], audio_span_ms: int) -> float:
    values = [arrival.value for arrival in arrivals]
    if arrivals[0].key.endswith("ms"):
        return 1
    for since_1970, unit_ms in ((1e18, 1e-6), (1e15, 1e-3), (1e12, 1), (1e9, 1000)):
        if min(values) >= since_1970:
            return unit_ms
    # Seconds and milliseconds are a factor of 1000 apart, so a factor of 30 from the audio's length separates them.
    return 1 if (max(values) - min(values)) * 1000 > 30 * (audio_span_ms + 1000) and audio_span_ms else 1000


def message_times(
    arrivals: Sequence[Arrival], heard: Sequence[int | None], opened: Arrival | None
) -> tuple[list[int], str]:
    """Each message's time in milliseconds of audio, and a phrase that says where the times came from.

    Args:
        arrivals: When each message arrived. It is empty if the log does not say.
        heard: For each message, how much audio the service had processed, if the message says.
        opened: When the session's opening message arrived, if the log has one.
    """
    positions = list(accumulate((time_ms or 0 for time_ms in heard), max))  # A final may cover less audio.
    by_position = "audio positions in the messages, which leave out the service's delay"
    if not arrivals:
        return positions, by_position
    known = [time_ms for time_ms in heard if time_ms is not None]
    audio_span_ms = max(known) - min(known) if known else 0
    unit_ms = _unit_ms(arrivals, max(audio_span_ms, bool(known)))
    times = [arrival.value * unit_ms for arrival in arrivals]
    if audio_span_ms > 3000 and max(times) - min(times) < audio_span_ms / 2:
        return positions, f"{by_position} (the audio was sent faster than it is spoken)"

    if arrivals[0].key in AUDIO_KEYS:
        zero_ms, source = 0.0, "the audio sent so far, as logged with each message"
    elif not known:
        zero_ms, source = min(times), "arrival times, counted from the first message"
    else:
        latest_zero_ms = min(time - told for time, told in zip(times, heard, strict=True) if told is not None)
        zeros = {"arrival times": 0.0}
        if opened:
            zeros["arrival times, counted from the session's opening"] = opened.value * unit_ms
        low, high = PLAUSIBLE_DELAY_MS
        source, zero_ms = next(
            (zero for zero in zeros.items() if low <= latest_zero_ms - zero[1] <= high),
            ("arrival times, shifted so that the quickest message has no delay", latest_zero_ms),
        )
    return [round(time - zero_ms) for time in times], source
