"""Cache keys for the audio of turns, which depend on its content and not on its path."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from tracekit.errors import TracekitError
from tracekit.storage.trace_store import read_parquet, write_parquet
from tracekit.traces import Clip, Trace
from tracekit.util.files import digest
from tracekit.util.progress import progress

FORMAT_VERSION = 1
DIGESTS_FILE = "audio-digests.parquet"
TIMESTAMP_STEP_S = 2  # On the coarsest file systems, a second write within this time leaves the same timestamps.


def audio_key(trace: Trace, recording: str | None) -> str | None:
    """A cache key for the audio that a turn has on disk now, or None if it has none that can be read.

    The key covers the bytes of the recording and the turn's start, end and channel in it. It is the same after the
    file is renamed or copied, and differs once the file has changed.

    Args:
        trace: The turn.
        recording: Its entry in `recording_digests`.
    """
    return digest(recording, trace.audio.selection) if recording and trace.audio else None


def recording_digests(traces: Sequence[Trace], cache: Path | None = None) -> list[str | None]:
    """The SHA-256 of the whole file or Parquet cell that holds each turn, or None where that cannot be read.

    Args:
        traces: The turns. A recording that several turns share is read once.
        cache: A folder in which to remember digests, so that a later call only has to `stat` an unchanged file.
    """
    recordings = [trace.audio and trace.audio.recording for trace in traces]
    # In this order, each row group of a Parquet file is read once.
    distinct = sorted(set(filter(None, recordings)), key=lambda clip: (clip.path, clip.row or 0))
    if not distinct:
        return [None] * len(traces)
    remembered = _read_digests(cache)
    count_before = len(remembered)
    found: dict[Clip | None, str] = {}
    with progress("Checking audio", len(distinct)) as advance:
        for recording in distinct:
            with suppress(OSError, TracekitError, IndexError, KeyError, pa.ArrowException):  # The audio is gone.
                found[recording] = _digest_of(recording, remembered)
            advance(1)
    if cache and len(remembered) > count_before:
        table = pa.table({"state": list(remembered), "sha256": list(remembered.values())})
        with suppress(TracekitError):  # In a read-only run the files are read again next time.
            write_parquet(table, cache / DIGESTS_FILE, {"format_version": FORMAT_VERSION})
    return [found.get(recording) for recording in recordings]


def _read_digests(cache: Path | None) -> dict[str, str]:
    if cache:
        with suppress(TracekitError):  # A missing or damaged cache is simply rebuilt.
            table = read_parquet(cache / DIGESTS_FILE, FORMAT_VERSION)[0]
            return dict(zip(table["state"].to_pylist(), table["sha256"].to_pylist(), strict=True))
    return {}


def _digest_of(recording: Clip, remembered: dict[str, str]) -> str:
    """The recording's SHA-256. It is taken from `remembered` if the file is unchanged, and else added to it."""
    status = os.stat(recording.path)
    # The change time and the inode reveal a replacement that kept the size and the modification time.
    state = digest(recording, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    if state in remembered:
        return remembered[state]
    from tracekit.audio.decoding import open_clip

    is_settled = time.time() - status.st_ctime > TIMESTAMP_STEP_S
    with open_clip(recording) as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        # A Parquet cell may name another file, whose changes this state would not show.
        is_elsewhere = Path(getattr(file, "name", recording.path)) != Path(recording.path)
    if is_settled and not is_elsewhere:
        remembered[state] = sha256
    return sha256
