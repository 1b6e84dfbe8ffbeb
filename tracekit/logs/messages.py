"""Read a log of a service's messages: unwrap each message, detect the service, and convert them to Updates."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tracekit.errors import TracekitError, one_line
from tracekit.logs.clock import Arrival, find_arrival, message_times
from tracekit.logs.vendors import VENDORS
from tracekit.logs.vendors.update import Payload, Update
from tracekit.tables import Row, is_json, plain_name, read_json

WRAPPERS = ("payload", "message", "data", "msg", "event", "response", "result", "body", "TranscriptEvent")
TEXT_KEYS = frozenset(("text", "transcript"))
MESSAGES_TO_DETECT_BY = 10_000  # Set-up and audio chunks may come first.
LATEST_MS = 10**9


class Received(NamedTuple):
    """An update, with where it is in the log and when it arrived."""

    position: int  # In the order of arrival.
    line: int
    time_ms: int  # Counted in the stream's audio.
    update: Update


@dataclass(frozen=True, slots=True)
class Stream:
    """The updates of one session, in order of arrival."""

    updates: list[Received]
    clock: str  # A phrase that says where their times came from.
    is_timed: bool  # False if the times give only the order of the messages.


def _unwrap(record: Payload) -> Payload:
    for key in WRAPPERS:
        inner = record.get(key)
        if isinstance(inner, str) and inner.rstrip().endswith("}"):
            with suppress(ValueError, RecursionError):
                inner = json.loads(inner[inner.index("{") :])  # Azure's frames have headers before their JSON.
        if isinstance(inner, dict):
            return _unwrap(inner)
    return record


def _records(path: Path) -> Iterator[tuple[int, Payload]]:
    for line, value in read_json(path):
        is_livekit_report = isinstance(value, dict) and "job_id" in value and isinstance(value.get("events"), list)
        for number, record in enumerate(value["events"], line) if is_livekit_report else [(line, value)]:
            if not isinstance(record, dict):
                raise Row(path, number, {}).error("expected a JSON object.")
            yield number, record


def _is_event(record: Payload) -> bool:
    """Whether a record has two of an event's three columns. The reader of events then says which is missing."""
    keys = set(map(plain_name, record))
    has_time = any(key.startswith("time") and key != "timestamp" for key in keys)
    return bool(keys & {"id", "turnid"}) + bool(keys & TEXT_KEYS) + has_time >= 2


def detect_format(path: Path, has_named_columns: bool = False) -> str:
    """The name of a log's format, as `--format` takes it. Raises if it is none that we know.

    Args:
        path: The log.
        has_named_columns: Whether the user named columns, so that a log of no known service is read as events.
    """
    if not is_json(path):
        return "events"
    is_empty, has_events = True, False
    for _, record in islice(_records(path), MESSAGES_TO_DETECT_BY):
        message = _unwrap(record)
        if found := next((name for name, vendor in VENDORS.items() if vendor.recognises(message)), None):
            return found
        is_empty, has_events = False, has_events or _is_event(record)
        keys = set(map(plain_name, record))
        if has_events and keys & TEXT_KEYS and "type" not in keys:  # Other records may come before a service's.
            break
    if has_events or is_empty or has_named_columns:
        return "events"
    raise TracekitError(
        f"{path} is in an unknown format, or has no transcripts. The known formats are {', '.join(VENDORS)} and "
        "events (rows with id, time_ms, text and is_final; name other columns with --column)."
    )


def _checked(update: Update, row: Row) -> Update:
    if not isinstance(update.text, str) or not isinstance(update.is_final, bool):
        raise TypeError("its text or its final flag is of another type")
    times: tuple[Any, ...] = (update.heard_ms, update.start_ms, update.end_ms)
    if any(time_ms is not None and not -1000 < time_ms < LATEST_MS for time_ms in times):
        raise ValueError("its times are not within a stream")
    row.values.update(text=update.text, stable_text=update.stable_text)
    return replace(update, text=row.text("text").strip(), stable_text=row.text("stable_text"))


def _arrival(row: Row, record: Payload, message: Payload) -> Arrival | None:
    """The wrapper's time, or else the one among the message's own keys."""
    return find_arrival(Row(row.path, row.line, record)) or find_arrival(Row(row.path, row.line, message))


def read_stream(path: Path, name: str) -> Stream:
    """The log at `path`, read as the messages of the service `name`."""
    vendor, opened = VENDORS[name](), None
    lines: list[int] = []
    updates: list[Update] = []
    arrivals: list[Arrival | None] = []
    for line, record in _records(path):
        message, row = _unwrap(record), Row(path, line, {})
        try:
            found = [_checked(update, row) for update in vendor.read(message)]
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise row.error(f"not a whole {name} message ({one_line(error)}).") from None
        if vendor.OPENING and vendor.OPENING in map(message.get, ("type", "message", "message_type")):
            if updates:
                raise row.error("a second session begins here. Give each session a file of its own.")
            opened = _arrival(row, record, message)
        if found:
            arrival = _arrival(row, record, message)
            if arrivals and (arrival and arrival.key) != (arrivals[0] and arrivals[0].key):
                raise row.error(f"its arrival time is not given as on line {lines[0]}. Give all alike, or none.")
            lines += [line] * len(found)
            arrivals += [arrival] * len(found)
            updates += found
    if not updates:
        raise TracekitError(f"{path} has no transcripts from {name}.")
    times, clock = message_times(list(filter(None, arrivals)), [update.heard_ms for update in updates], opened)
    by_time = sorted(zip(lines, times, updates, strict=True), key=lambda item: item[1])
    timed = [Received(position, *item) for position, item in enumerate(by_time)]
    is_timed = arrivals[0] is not None or all(u.heard_ms is not None for u in updates if u.text)
    return Stream(timed, clock if is_timed else "the order of messages alone, as the log tells no times", is_timed)
