"""The recordings that the page embeds: MP3 that is small enough to mail, and a waveform to draw."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS, load_audio
from tracekit.errors import TracekitError, message_of
from tracekit.reporting.audio_check import AudioCheck
from tracekit.traces import Clip, Trace
from tracekit.util.progress import log
from tracekit.util.wording import counted

BITS_PER_S = 24_000
MS_PER_TURN = 9_000  # How much audio a turn may have on average. 200 turns then take at most 7 MB of the page.
LEAST_TOTAL_MS = 30 * 60_000
PEAKS = 400


@dataclass(frozen=True, slots=True)
class EmbeddedAudio:
    length_ms: int
    peaks: list[int]  # The waveform's outline, from 0 to 100.
    mp3: str  # In base64.


def _encode_mp3(samples: np.ndarray) -> bytes:
    """MP3 is the one compressed format that every browser plays."""
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp3") as container:
        stream = container.add_stream(
            "libmp3lame", SAMPLE_RATE, {"compression_level": "7"}, layout="mono", bit_rate=BITS_PER_S
        )
        frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def _embed(clip: Clip, length_ms: int) -> EmbeddedAudio:
    """Only the turn is embedded, however long its file goes on."""
    samples = load_audio(clip)[: length_ms * SAMPLES_PER_MS]
    # Turns are recorded at different levels, so each is normalised for a listener who goes from one to the next.
    samples = (samples * (0.9 / max(np.abs(samples).max(), 0.05))).astype(np.float32)
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(PEAKS) * len(samples) // PEAKS)
    mp3 = base64.b64encode(_encode_mp3(samples)).decode()
    return EmbeddedAudio(len(samples) // SAMPLES_PER_MS, np.rint(peaks * 100).astype(int).tolist(), mp3)


def embed_recordings(
    traces: Sequence[Trace], lengths_ms: Sequence[int], wanted: Iterable[int], most: int, check: AudioCheck
) -> tuple[dict[int, EmbeddedAudio], int]:
    """The audio by turn, and the number of turns whose audio is unreadable or has changed.

    Args:
        traces: The turns on the page.
        lengths_ms: How much of each turn's audio the page shows.
        wanted: Indices into `traces`, the most wanted first.
        most: How many recordings to embed at most. It also sets the limit on their total length.
        check: Tells whether a recording is still the one that its turn was made from.
    """
    found: dict[int, EmbeddedAudio] = {}
    errors, left_ms = [], max(most * MS_PER_TURN, LEAST_TOTAL_MS)
    for turn in wanted:
        if len(found) == most:
            break
        if (clip := traces[turn].audio) and lengths_ms[turn] <= left_ms:
            try:
                check.require_unchanged(traces[turn], clip)
                found[turn] = _embed(clip, lengths_ms[turn])
                left_ms -= found[turn].length_ms
            except (TracekitError, OSError) as error:
                errors.append(message_of(error))
    if errors:
        log.warning("%s shown without sound. The first: %s", counted(len(errors), "turn is", "turns are"), errors[0])
    if unchecked := sum(not traces[turn].input_digest for turn in found):
        log.warning(
            "No digest of the audio is stored for %s, so only file times were checked.", counted(unchecked, "turn")
        )
    return found, len(errors)
