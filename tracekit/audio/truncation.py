"""Signs that a file was cut short. Decoders play what is there, and half a sentence would pass for a turn."""

import io
import re
from typing import Any, BinaryIO

STREAMED_BYTES = 0x7FFF0000  # Recorders that stream a WAV leave a placeholder this large for its length.
LARGEST_OGG_PAGE = 65_307
SLACK_S = 0.25  # Codecs pad and trim a little.


class Truncated(Exception):
    pass


def check_chunks(libsndfile_log: str) -> None:
    """WAV and AIFF state how many bytes of sound follow."""
    sizes = re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", libsndfile_log, re.MULTILINE)
    if sizes and int(sizes[2]) + 2 < int(sizes[1]) < STREAMED_BYTES:
        raise Truncated(f"{sizes[2]} of {sizes[1]} bytes of sound are there")


def check_ogg(file: BinaryIO) -> None:
    """Ogg states no length, but each page does: 27 bytes that end in a count, that many sizes, the sound."""
    file.seek(0)
    if file.read(4) == b"OggS":
        file.seek(max(0, file.seek(0, io.SEEK_END) - LARGEST_OGG_PAGE))
        tail = file.read()
        page = tail[max(0, tail.rfind(b"OggS\0")) :]
        if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
            raise Truncated("its last page is not whole")


def counts_mp3_frames(file: BinaryIO) -> bool:
    """Whether an encoder wrote the number of frames into the first. If not, FFmpeg guesses the length."""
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
