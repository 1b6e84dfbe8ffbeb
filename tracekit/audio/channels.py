"""Find the speech on each channel of a recording, without the echo that one side of a call leaves on the other."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.vad import FRAME, FRAME_MS, ManyTurnsVoiceDetector
from tracekit.traces import Span

ECHO_FRAMES = 20  # An echo comes at most 640 ms after its source, with the line's delay and the room's reverberation.
EDGE_FRAMES = 6  # The soft start and end of a word lie within 200 ms of its loud part.
MARGIN_DB = 6  # Sound that is this much louder than the echo is the channel's own.
FAINT_DB = 20  # Sound that is this much weaker than both sides' speech is an echo, even if it comes only now and then.
LEAST_CORRELATION = 0.7


class ChannelSpeech(NamedTuple):
    """What the VAD found in a recording. `speech` and `echo` have a list of spans for each channel."""

    speech: list[list[Span]]
    echo: list[list[Span]]  # Where the VAD heard only the other channel. It is empty unless there are two channels.
    length_ms: int


def speech_by_channel(blocks: Iterable[np.ndarray]) -> ChannelSpeech:
    """The speech in the blocks that `read_blocks` yields."""
    detectors: list[ManyTurnsVoiceDetector] = []
    powers, unread, length = [], np.zeros((0, 2), np.float32), 0
    for block in blocks:
        detectors = detectors or [ManyTurnsVoiceDetector() for _ in block.T]
        length += len(block)
        for detector, samples in zip(detectors, block.T, strict=True):
            detector.feed(samples)
        if len(detectors) == 2:
            unread = np.concatenate([unread, block])
            whole, unread = np.split(unread, [len(unread) // FRAME * FRAME])
            powers.append(np.square(whole).reshape(-1, FRAME, 2).mean(axis=1))
    speech = [detector.spans for detector in detectors]
    if len(speech) != 2 or not all(speech):
        return ChannelSpeech(speech, [[] for _ in speech], length // SAMPLES_PER_MS)
    levels_db = 10 * np.log10(np.concatenate(powers).T + 1e-12)
    voiced = [_to_frames(spans, levels_db.shape[1]) for spans in speech]
    own = voiced
    for _ in range(2):  # Where both channels echo, the first round finds out when the other side really speaks.
        own = [voiced[a] & ~_echo_frames(voiced[a], levels_db[a], own[b], levels_db[b]) for a, b in ((0, 1), (1, 0))]
    echo = [_to_spans(heard & ~frames) for heard, frames in zip(voiced, own, strict=True)]
    return ChannelSpeech(list(map(_to_spans, own)), echo, length // SAMPLES_PER_MS)


def _echo_frames(voiced: np.ndarray, level_db: np.ndarray, other: np.ndarray, other_db: np.ndarray) -> np.ndarray:
    """Which of a channel's `voiced` frames hold nothing but the echo of the `other` channel's voiced frames.

    The echo's strength is measured while the other side speaks. Whatever is clearly louder is the channel's own
    speech, so someone who talks over the other side is kept.
    """
    if not other.any():
        return np.zeros_like(voiced)
    in_reach = _peak(other, ECHO_FRAMES, EDGE_FRAMES)
    own_peak_db, other_peak_db = (_peak(level, ECHO_FRAMES, EDGE_FRAMES) for level in (level_db, other_db))
    alone = voiced & ~in_reach
    other_speech_db = np.median(other_peak_db[other])
    own_speech_db = np.median(own_peak_db[alone]) if alone.any() else other_speech_db - MARGIN_DB
    echo_gain_db = np.median((own_peak_db - other_peak_db)[other])

    loudest_echo_db = np.minimum(own_speech_db, other_peak_db) - FAINT_DB
    # If neither holds, what this channel has while the other speaks is its own: both talk at once, or are one speaker.
    is_weaker = other_speech_db + echo_gain_db <= own_speech_db - MARGIN_DB
    if is_weaker or (alone.any() and echo_gain_db <= -MARGIN_DB and _follows(level_db, other_db, other)):
        loudest_echo_db = np.maximum(loudest_echo_db, other_peak_db + echo_gain_db + MARGIN_DB)
    is_own = alone | (voiced & (level_db > loudest_echo_db))

    # Inside a span with sound of its own, a short weak run is likelier a soft word under the echo than the echo alone.
    echo = np.zeros_like(voiced)
    for run in _runs(voiced & ~_peak(is_own, EDGE_FRAMES, EDGE_FRAMES)):
        echo[run] = run.stop - run.start >= ECHO_FRAMES
    for span in _runs(voiced):
        echo[span] |= not is_own[span].any()
    return echo


def _follows(level_db: np.ndarray, other_db: np.ndarray, other: np.ndarray) -> bool:
    """Whether a channel's level rises and falls with the `other` channel's voiced frames, at any delay of an echo."""
    frames = np.flatnonzero(other[:-ECHO_FRAMES])
    if len(frames) < 2 * ECHO_FRAMES:  # So few levels can agree by chance.
        return False
    with np.errstate(invalid="ignore", divide="ignore"):  # A constant level has no correlation.
        pairs = (np.corrcoef(level_db[frames + delay], other_db[frames])[0, 1] for delay in range(ECHO_FRAMES))
        return any(correlation >= LEAST_CORRELATION for correlation in pairs)


def _peak(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """For each frame, the highest value from `before` frames earlier to `after` frames later."""
    padded = np.pad(values, (before, after), constant_values=values.min())
    return np.lib.stride_tricks.sliding_window_view(padded, before + after + 1).max(axis=1)


def _to_frames(spans: Sequence[Span], count: int) -> np.ndarray:
    frames = np.zeros(count, bool)
    for start_ms, end_ms in spans:
        frames[start_ms // FRAME_MS : end_ms // FRAME_MS] = True
    return frames


def _runs(frames: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(frames, prepend=False, append=False))
    return [slice(start, end) for start, end in edges.reshape(-1, 2).tolist()]


def _to_spans(frames: np.ndarray) -> list[Span]:
    return [Span(run.start * FRAME_MS, run.stop * FRAME_MS) for run in _runs(frames)]
