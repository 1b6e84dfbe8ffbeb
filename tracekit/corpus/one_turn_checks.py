"""Check that a recording which is taken as one turn does not hold several turns or speakers."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise, permutations

import numpy as np

from tracekit.audio.channels import speech_by_channel
from tracekit.audio.decoding import load_channels, mix, read_blocks
from tracekit.audio.vad import find_speech
from tracekit.corpus.turn import Turn
from tracekit.defaults import LONGEST_PAUSE_MS
from tracekit.errors import TracekitError
from tracekit.traces import Clip, Span

LONG_RECORDING_MS = 30_000
LONG_SILENCE_MS = 2000
ALONE_MS = 500  # This much speech on only one channel shows a second speaker. Two microphones differ by less.


def overlap_ms(span: Span, others: Sequence[Span]) -> int:
    """How much of `span` is covered by `others`, which are sorted and do not overlap."""
    first = bisect_right(others, span.start_ms, key=lambda other: other.end_ms)
    last = bisect_left(others, span.end_ms, key=lambda other: other.start_ms)
    return sum(min(span.end_ms, end) - max(span.start_ms, start) for start, end in others[first:last])


def is_many_turns(speech: Sequence[Span]) -> bool:
    """Whether speech has too much silence to be one turn.

    It does if it lasts over 30 s and has three silences of 2 s, or if its silences of over 5 s add up to 10 s.
    """
    gaps = [after.start_ms - before.end_ms for before, after in pairwise(speech)]
    if sum(gap for gap in gaps if gap > LONGEST_PAUSE_MS) >= 2 * LONGEST_PAUSE_MS:
        return True
    long_gaps = sum(gap >= LONG_SILENCE_MS for gap in gaps)
    return long_gaps >= 3 and speech[-1].end_ms - speech[0].start_ms > LONG_RECORDING_MS


def require_one_speaker(channels: Sequence[Sequence[Span]]) -> None:
    """Raise if two channels hold different speakers, which shows in each having speech while the other is silent."""

    def speaks_alone(first: Sequence[Span], second: Sequence[Span]) -> bool:
        alone = sum(span.end_ms - span.start_ms for span in first if not overlap_ms(span, second))
        return alone >= max(ALONE_MS, 0.1 * sum(end - start for start, end in first))

    if any(speaks_alone(a, b) and speaks_alone(b, a) for a, b in permutations(channels, 2)):
        raise TracekitError(
            "its channels hold different speakers. Pick the user's with --channel (from 0), "
            "or mix them with --one-turn."
        )


def _require_one_turn(channels: np.ndarray, speech: Sequence[Span]) -> None:
    if channels.shape[1] > 1:
        require_one_speaker(speech_by_channel([channels]).speech)
    if is_many_turns(speech):
        raise TracekitError(
            "its long silences suggest many turns. Cut it with --split-at-ms or --segments, "
            "or keep it whole with --one-turn."
        )


def _find_user_speech(audio: Clip, samples: np.ndarray) -> tuple[Span, ...]:
    """The speech in the samples of `audio`. For one side of a call, the other side shows which of it is an echo."""
    if audio.channel is None:
        return find_speech(samples)
    return tuple(speech_by_channel(read_blocks(audio._replace(channel=None))).speech[audio.channel])


def load_turn(turn: Turn) -> tuple[np.ndarray, tuple[Span, ...]]:
    """A turn's mono samples and speech spans. Raises if the audio clearly holds more than one turn."""
    if turn.speech == ():
        return np.zeros(0, np.float32), ()
    channels = load_channels(turn.audio)
    samples = mix(channels)
    speech = turn.speech or _find_user_speech(turn.audio, samples)
    if not turn.is_one_turn:
        _require_one_turn(channels, speech)
    return samples, speech
