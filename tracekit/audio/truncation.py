"""Detect truncated audio files. Decoders accept them silently, and half a sentence would then count as a turn."""

import io
import re
from typing import Any, BinaryIO

STREAMED_BYTES = 0x7FFF0000  # Recorders that stream a WAV leave a placeholder this large for its length.
LARGEST_OGG_PAGE = 65_307
SLACK_S = 0.25  # Codecs pad and trim a little.


class Truncated(Exception):
    """The file ends early. The message says how much is there."""


def check_chunks(libsndfile_log: str) -> None:
    """Raise if a WAV or AIFF file has fewer bytes of audio than its header states, as libsndfile's log reports."""
    sizes = re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", libsndfile_log, re.MULTILINE)
    if sizes and int(sizes[2]) + 2 < int(sizes[1]) < STREAMED_BYTES:
        raise Truncated(f"{sizes[2]} of {sizes[1]} bytes of sound are there")


def check_ogg(file: BinaryIO) -> None:
    """Raise if an Ogg file's last page is incomplete.

    The file states no length, but each page does. Its 27-byte header ends in a number of segments,
    and is followed by one byte for each segment's size and then by the segments.
    """
    file.seek(0)
    if file.read(4) == b"OggS":
        file.seek(max(0, file.seek(0, io.SEEK_END) - LARGEST_OGG_PAGE))
        tail = file.read()
        page = tail[max(0, tail.rfind(b"OggS\0")) :]
        if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
            raise Truncated("its last page is not whole")


def counts_mp3_frames(file: BinaryIO) -> bool:
    """Whether an MP3's first frame states the number of frames. If it does not, FFmpeg only guesses the length."""
    file.seek(0)
    head = file.read(10)
    tag_bytes = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    file.seek(10 + tag_bytes if head.startswith(b"ID3") else 0)
    return re.search(b"Xing|Info|VBRI", file.read(64)) is not None


def declared_s(container: Any, stream: Any, counts_frames: bool) -> float:
    """The length that a container's header states, and 0 where it states none."""
    names = container.format.name.split(",")
    if "mp4" in names or ("mp3" in names and counts_frames):
        return float((stream.duration or 0) * stream.time_base)
    return (container.duration or 0) / 1e6 if "webm" in names and len(container.streams) == 1 else 0


def check_length(found_s: float, stated_s: float) -> None:
    if found_s < stated_s - SLACK_S:
        raise Truncated(f"{found_s:.1f} of {stated_s:.1f} seconds are there")
