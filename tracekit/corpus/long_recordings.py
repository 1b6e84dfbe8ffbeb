"""Advice for long recordings that are about to be replayed as single turns."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice, pairwise

from tracekit.audio.channels import speech_by_channel
from tracekit.audio.decoding import BLOCK_S, read_blocks
from tracekit.corpus.one_turn_checks import LONG_RECORDING_MS
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.traces import Clip, Span

SILENCES_MS = (2000, 1500, 1000, 800, 600, 500)  # The values of --split-at-ms that may be suggested.
USUAL_TURN_MS = 20_000  # The suggested value is the longest that makes the mean turn this short.
SAMPLED_S = 300  # How much of a recording the suggestion goes by.
LEAST_BYTES_PER_S = 500  # No codec in use stores speech in less, so smaller files need not be opened.


def long_recording_notice(turns: Iterable[Turn]) -> str | None:
    """Sentences that name the long recordings which nothing cuts, and say how to cut them. None if there are none."""
    long = [turn for turn in turns if not turn.is_one_turn and turn.speech is None and _is_long(turn.audio)]
    if not long:
        return None
    first, seconds = long[0], LONG_RECORDING_MS // 1000
    if len(long) == 1:
        opening = f"{first.id!r} is longer than {seconds} s and is taken as a single turn, with only one end."
    else:
        opening = f"{len(long)} recordings of over {seconds} s, such as {first.id!r}, are each taken as a single turn."
    return (
        f"{opening} To cut at silences instead, stop and replay into a new --run with --split-at-ms "
        f"{_suggested_silence_ms(first.audio)}, or give the times of the turns with --segments. "
        "--one-turn keeps recordings whole without this notice."
    )


def _is_long(clip: Clip) -> bool:
    if clip.end_ms is not None:
        return clip.end_ms - clip.start_ms > LONG_RECORDING_MS
    try:
        if os.path.getsize(clip.path) < LEAST_BYTES_PER_S * LONG_RECORDING_MS / 1000:
            return False
        with closing(read_blocks(clip._replace(start_ms=clip.start_ms + LONG_RECORDING_MS))) as rest:
            return next(rest, None) is not None
    except (TracekitError, OSError):  # There is nothing after that time. Unreadable audio is reported in its turn.
        return False


def _suggested_silence_ms(clip: Clip) -> int:
    try:
        with closing(read_blocks(clip)) as blocks:
            found = speech_by_channel(islice(blocks, SAMPLED_S // BLOCK_S))
    except TracekitError:
        return SILENCES_MS[0]
    speech: Sequence[Span] = max(found.speech, key=len)
    gaps_ms = [after.start_ms - before.end_ms for before, after in pairwise(speech)]
    for silence_ms in SILENCES_MS:
        if sum(end - start for start, end in speech) <= USUAL_TURN_MS * (1 + sum(gap >= silence_ms for gap in gaps_ms)):
            break
    return silence_ms
