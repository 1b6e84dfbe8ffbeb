"""Play stored turns to an Endpointer, and compare its decisions with those that `score` stored."""

import math
import random

import numpy as np
import pandas as pd
import soundfile

import tracekit
from tracekit.audio.resampling import FILTER_MS
from tracekit.audio.vad import FRAME_MS

FORMS = {"float": lambda pcm: pcm / 32768, "int16": lambda pcm: pcm, "bytes": lambda pcm: pcm.tobytes()}


def scored_ends(folder, run, mode="saved", **options):
    """By turn, when and why `score` says that it ends."""
    tracekit.score(str(folder), run=run, split="all", **options)
    rows = pd.read_parquet(run / "scores/turns.parquet")
    rows = rows[(rows.detector == str(folder)) & (rows["mode"] == mode)]
    return {row.id: (row.time_ms, "timeout" if row.outcome == "missed" else "detector") for row in rows.itertuples()}


def by_update(endpointer, trace, step_ms=2):
    """When and why the turn ends under `update`, which is called every `step_ms` and whenever something changes."""
    endpointer.reset(trace.context, trace.language)
    late_ms = endpointer.detector.conditions.asr_latency_ms
    arrivals, text = {partial.time_ms + late_ms: partial.text for partial in trace.partials}, ""
    for time_ms in sorted({*range(0, 30_000, step_ms), *arrivals, *(edge for span in trace.speech for edge in span)}):
        text = arrivals.get(time_ms, text)
        decision = endpointer.update(time_ms, text, any(start <= time_ms < end for start, end in trace.speech))
        if decision.ended:
            return time_ms, decision.reason
    raise AssertionError(f"{trace.id} never ended.")


def by_feed(endpointer, trace, form="float", has_text=True, no_text=None, longest_piece_ms=40, audio=None):
    """The start and end of the piece of audio that ends the turn, and the reason.

    Pieces have random lengths, and one ends wherever a partial arrives. Silence follows the recording.
    """
    pcm, rate = audio or soundfile.read(trace.audio.path, dtype="int16")
    pcm, rng = np.pad(pcm, (0, 6 * rate)), random.Random(trace.id)
    late_ms = endpointer.detector.conditions.asr_latency_ms
    arrivals = {math.ceil((each.time_ms + late_ms) * rate / 1000): each.text for each in trace.partials if has_text}
    endpointer.reset(trace.context, trace.language)
    start, text = 0, no_text
    while start < len(pcm):
        end = min([start + rng.randrange(longest_piece_ms * rate // 1000), *(at for at in arrivals if at > start)])
        text = arrivals.get(end, text)
        decision = endpointer.feed(FORMS[form](pcm[start:end]), text, sample_rate=rate)
        if decision.ended:
            return start * 1000 / rate, end * 1000 / rate, decision.reason
        start = end
    raise AssertionError(f"{trace.id} never ended.")


def agrees(fed, scored, resampled=False):
    """Whether the piece that ended the turn completes the frame in which `score` ended it.

    The live resampler holds back its newest samples, and its output differs a little from that of a whole file.
    """
    (start_ms, end_ms, reason), (time_ms, scored_reason) = fed, scored
    if resampled:
        return start_ms - FILTER_MS <= time_ms + FRAME_MS + 2 and time_ms < end_ms and reason == scored_reason
    return start_ms < (time_ms // FRAME_MS + 1) * FRAME_MS <= end_ms and reason == scored_reason
