"""Decode audio files to the form that recognizers take: 16 kHz mono float32."""

import hashlib
import io
import os
from collections.abc import Generator, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr

from tracekit.audio import truncation
from tracekit.defaults import MAX_TURN_MS
from tracekit.errors import TracekitError
from tracekit.traces import Clip

SAMPLE_RATE = 16_000
SAMPLES_PER_MS = SAMPLE_RATE // 1000
AUDIO_SUFFIXES = (
    ".wav", ".flac", ".mp3", ".opus", ".ogg", ".oga", ".m4a", ".mp4", ".aac", ".webm", ".aif", ".aiff",
    ".sph", ".caf", ".amr", ".wma",
)  # fmt: skip
BLOCK_S = 10
SEEK_MARGIN_S = 1  # Lossy decoders need some audio before the wanted position to settle.
OVERHANG_MS = 2000  # How far a clip may end past its file's end, since a manifest's times may be rounded up.

Blocks = Iterator[tuple[int, np.ndarray]]  # The sample rate, and an array of shape (samples, channels).


def load_audio(clip: Clip) -> np.ndarray:
    """One turn's samples, mixed to mono."""
    return mix(load_channels(clip))


def load_channels(clip: Clip) -> np.ndarray:
    """One turn's audio, of shape (samples, channels). Raises if it is longer than a turn may be."""
    blocks, length = [], 0
    for block in read_blocks(clip):
        blocks.append(block)
        if (length := length + len(block)) > MAX_TURN_MS * SAMPLES_PER_MS:
            raise TracekitError(
                f"{clip.path} is longer than {MAX_TURN_MS // 60_000} minutes, the limit for one turn. "
                "Cut it into turns with --split-at-ms."
            )
    return np.concatenate(blocks)


def to_pcm(samples: np.ndarray) -> bytes:
    """The samples as signed 16-bit little-endian PCM, which recognizers outside Python take."""
    return np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2").tobytes()


def mix(channels: np.ndarray) -> np.ndarray:
    """Mix to mono. Silent channels are left out, and inverted ones are flipped so that the speech does not cancel."""
    if channels.shape[1] == 1:
        return np.ascontiguousarray(channels[:, 0])
    products = channels.T @ channels
    energy = products.diagonal()
    weights = np.where(products[energy.argmax()] < -0.1 * np.sqrt(energy * energy.max()), -1, 1)
    weights = weights * (energy >= 1e-4 * energy.max())
    return channels @ (weights / np.count_nonzero(weights)).astype(np.float32)


def read_blocks(clip: Clip) -> Generator[np.ndarray, None, None]:
    """The clip at 16 kHz in blocks of shape (samples, channels), so that a long file is never in memory at once."""
    waiting, length, given = [], 0, 0
    for block in _resampled(clip):
        waiting.append(block)
        if (length := length + len(block)) - given >= BLOCK_S * SAMPLE_RATE:
            yield np.concatenate(waiting)
            waiting, given = [], length
    if not length:
        where = f" after {clip.start_ms} ms" if clip.start_ms else ""
        raise TracekitError(f"{clip.path} holds no samples{where}.")
    end_ms = clip.start_ms + length // SAMPLES_PER_MS
    if clip.end_ms is not None and end_ms < clip.end_ms - OVERHANG_MS:
        raise TracekitError(f"{clip.path} ends at {end_ms} ms, and the turn is said to end at {clip.end_ms} ms.")
    if waiting:
        yield np.concatenate(waiting)


def _resampled(clip: Clip) -> Iterator[np.ndarray]:
    resampler, empty, first = None, None, None
    for rate, block in _decode(clip):
        if (first := first or (rate, block.shape[1])) != (rate, block.shape[1]):
            raise TracekitError(f"{clip.path} changes its sample rate or channels midway. Export it again.")
        if clip.channel is not None:
            if not 0 <= clip.channel < block.shape[1]:
                raise TracekitError(f"{clip.path} has {block.shape[1]} channel(s), counted from 0; no {clip.channel}.")
            block = block[:, [clip.channel]]
        if not np.isfinite(block).all():
            raise TracekitError(f"{clip.path} holds samples that are NaN or infinite. Export it again.")
        if rate != SAMPLE_RATE:
            resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, block.shape[1])
            block, empty = resampler.resample_chunk(np.ascontiguousarray(block)), block[:0]
        yield block
    if resampler:
        yield resampler.resample_chunk(np.ascontiguousarray(empty), last=True)


@lru_cache(maxsize=1)
def _row_group(path: str, changed_ns: int, group: int, column: str) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(path).read_row_group(group, [column])[column]


def open_clip(clip: Clip) -> BinaryIO:
    """Open the clip's encoded audio, which is a file or a cell of a Parquet file."""
    path = Path(clip.path)
    if not os.path.isfile(path):
        raise TracekitError(f"no audio at {path}.")
    if clip.row is None:
        return path.open("rb")
    import pyarrow.parquet as pq

    metadata, row, group = pq.read_metadata(path), clip.row, 0
    while row >= (rows := metadata.row_group(group).num_rows):
        row, group = row - rows, group + 1
    cell = _row_group(clip.path, path.stat().st_mtime_ns, group, clip.column)[row].as_py()
    if not isinstance(cell, dict):
        return io.BytesIO(cell or b"")
    if "array" in cell:
        encoded = io.BytesIO()  # AU, because a float WAV has a timestamp, which would change the digest.
        soundfile.write(encoded, np.array(cell["array"] or []), cell["sampling_rate"], "FLOAT", format="AU")
        return io.BytesIO(encoded.getvalue())
    if cell["bytes"] is None and cell.get("path"):
        return open_clip(Clip(str(path.parent / cell["path"])))
    return io.BytesIO(cell["bytes"] or b"")


def sound_digest(clip: Clip) -> str:
    """The SHA-256 of the whole file or Parquet cell that holds the clip."""
    with open_clip(clip) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _decode(clip: Clip) -> Blocks:
    import av

    with open_clip(clip) as file:
        try:
            if not (magic := file.read(4)):
                raise TracekitError(f"{clip.path} is empty.")
            # libsndfile seeks to the exact sample, but it guesses an MP3's length and stops there.
            # So it reads the lossless formats, and FFmpeg reads the rest.
            if magic in (b"RIFF", b"RF64", b"fLaC", b"FORM", b"NIST"):
                yield from _decode_lossless(file, clip)
            else:
                yield from _decode_lossy(file, clip)
        except truncation.Truncated as error:
            raise TracekitError(f"{clip.path} is truncated: {error}. Copy or export it again.") from None
        except (soundfile.LibsndfileError, av.FFmpegError) as error:
            reason = getattr(error, "error_string", None) or getattr(error, "strerror", "")
            raise TracekitError(f"{clip.path} is not readable audio ({reason.rstrip('.')}).") from None


def _decode_lossless(file: BinaryIO, clip: Clip) -> Blocks:
    file.seek(0)
    with soundfile.SoundFile(file) as sound:
        rate = sound.samplerate
        truncation.check_chunks(sound.extra_info)
        start = min(clip.start_ms * rate // 1000, sound.frames)
        end = sound.frames if clip.end_ms is None else min(clip.end_ms * rate // 1000, sound.frames)
        if start:
            sound.seek(start)
        while len(block := sound.read(max(0, min(BLOCK_S * rate, end - start)), "float32", always_2d=True)):
            start += len(block)
            yield rate, block
        if start < end:
            truncation.check_length(start / rate, end / rate)


def _decode_lossy(file: BinaryIO, clip: Clip) -> Blocks:
    import av

    truncation.check_ogg(file)
    counts_frames = truncation.counts_mp3_frames(file)
    file.seek(0)
    # A playlist that is named like audio must not make FFmpeg open other files or addresses.
    with av.open(file, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise TracekitError(f"{clip.path} has no audio track.")
        stream = container.streams.audio[0]
        origin_s = float((stream.start_time or 0) * (stream.time_base or 0))
        seeking = clip.start_ms / 1000 > SEEK_MARGIN_S
        if seeking:
            container.seek(int((origin_s + clip.start_ms / 1000 - SEEK_MARGIN_S) * av.time_base))
        to_float, position, reached_s = av.AudioResampler(format="fltp"), None, 0.0
        for decoded in container.decode(stream):
            rate = decoded.sample_rate
            reached_s = (decoded.time or reached_s) + decoded.samples / rate
            if position is None:
                position = round(((decoded.time or 0) - origin_s) * rate) if seeking else 0
            for frame in to_float.resample(decoded):
                start = clip.start_ms * rate // 1000 - position
                end = frame.samples if clip.end_ms is None else clip.end_ms * rate // 1000 - position
                if end <= 0:
                    return
                if start < frame.samples:
                    yield rate, frame.to_ndarray().T[max(start, 0) : end]
                position += frame.samples
        if position is not None:
            truncation.check_length(reached_s, truncation.declared_s(container, stream, counts_frames))
