"""The files of one call. They are new, private to their owner, and readable after any write."""

import errno
import io
import os
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, to_pcm
from tracekit.live.recording.format import LOG_SUFFIX, SOUND_SUFFIX

WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
UNKNOWN_BYTES = 0xFFFFFFFF  # By convention, the length of a WAV that is still being written.
SPARE_BYTES = 256_000_000  # Left free for the app, or a twentieth of the disk if that is less.


def _wav_header(data_bytes: int) -> bytes:
    """The header of 16-bit mono PCM."""
    riff_bytes = min(data_bytes + WAV_HEADER.size - 8, UNKNOWN_BYTES)
    layout = (16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
    return WAV_HEADER.pack(b"RIFF", riff_bytes, b"WAVE", b"fmt ", *layout, b"data", data_bytes)


def _create(path: Path) -> io.FileIO:
    """Unbuffered, so that neither a kill nor a forked child has anything left to write."""
    return io.FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600))


def _write_all(file: io.FileIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) :]


class CallFiles:
    """Collects lines and sound in memory until `write`.

    Args:
        folder: The Recorder's folder.
        name: The call's id.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._lines: list[str] = []
        self._sounds: list[tuple[int, bytes]] = []
        self._log: io.FileIO | None = None
        self._wav: io.FileIO | None = None

    def add_line(self, line: str) -> None:
        self._lines.append(line + "\n")

    def add_sound(self, position: int, samples: np.ndarray) -> None:
        """Add 16 kHz samples from the index `position` on. Any that were skipped before it are silent."""
        self._sounds.append((WAV_HEADER.size + 2 * position, to_pcm(samples)))

    def write(self) -> None:
        """Write the sound before the lines, so that the log tells of no sound that is missing."""
        lines, sounds, self._lines, self._sounds = self._lines, self._sounds, [], []
        if not lines and not sounds:
            return
        if self._log is None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        disk = shutil.disk_usage(self._folder)
        if disk.free < min(SPARE_BYTES, disk.total // 20):
            raise OSError(errno.ENOSPC, "the disk is nearly full")
        self._log = self._log or _create(self._folder / (self._name + LOG_SUFFIX))
        for offset, pcm in sounds:
            if self._wav is None:
                self._wav = _create(self._folder / (self._name + SOUND_SUFFIX))
                _write_all(self._wav, _wav_header(UNKNOWN_BYTES))
            self._wav.seek(offset)
            _write_all(self._wav, pcm)
        _write_all(self._log, "".join(lines).encode())

    def close(self) -> None:
        """Put the sound's length in its header, if the disk allows. The file can be read without it."""
        log, wav, self._log, self._wav = self._log, self._wav, None, None
        if wav:
            with suppress(OSError), wav:
                data_bytes = max(0, wav.seek(0, os.SEEK_END) - WAV_HEADER.size)
                wav.seek(0)
                _write_all(wav, _wav_header(data_bytes))
        if log:
            with suppress(OSError):
                log.close()
