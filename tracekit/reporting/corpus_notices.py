"""Warnings about a corpus on which a score would mislead."""

from collections.abc import Sequence

import numpy as np

from tracekit.scoring.intervals import FEWEST_PAUSES
from tracekit.text import is_looping, words
from tracekit.traces import Trace
from tracekit.util.wording import counted

SHORT_TURN_WORDS = 3


def corpus_notices(traces: Sequence[Trace], pauses: int | None) -> list[str]:
    """A sentence for each weakness of the corpus. `pauses` is its number of pauses, or None if that is unknown."""
    finals = [words(trace.final) for trace in traces if trace.final]
    lengths, notices = [len(final) for final in finals if final], []
    if pauses is None:
        notices.append("The traces have no speech times, so cut-offs cannot be measured.")
    elif pauses < FEWEST_PAUSES:
        notices.append(f"Few pauses: {pauses}. Judging a 5% budget takes at least {FEWEST_PAUSES}.")
    if lengths:
        low, high = np.percentile(lengths, [10, 90])
        if high <= 2.5 * low:
            notices.append(
                f"Narrow lengths: most turns have {low:.0f} to {high:.0f} words, so counting words will look good."
            )
        if np.mean(np.array(lengths) <= SHORT_TURN_WORDS) < 0.03:
            notices.append(
                f"No short turns, or hardly any: under 3% have up to {SHORT_TURN_WORDS} words, as answers do."
            )
    if loops := sum(map(is_looping, finals)):
        notices.append(f"Loops: the recognizer repeats itself in {counted(loops, 'final')}, which the dataset omits.")
    return notices
