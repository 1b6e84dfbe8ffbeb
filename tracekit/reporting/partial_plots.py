"""Plots of what a recognizer emits, and of how its partials are labelled."""

import os
from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tracekit import defaults
from tracekit.errors import TracekitError
from tracekit.labelling.partials import LabelRule, require_view
from tracekit.reporting import partial_statistics
from tracekit.reporting.charts import COLOUR, Chart, add_legend, new_chart, say_empty
from tracekit.storage.run import Run
from tracekit.traces import Trace
from tracekit.util.files import PathLike

Turns = Run | PathLike | Sequence[Trace]
MOST_LAG_WORDS = 6


def _traces(turns: Turns, view: str) -> Sequence[Trace]:
    if isinstance(turns, str | os.PathLike):
        turns = Run(turns)
    traces = [trace for trace in (turns.traces() if isinstance(turns, Run) else turns) if not trace.set_aside]
    require_view(traces, view)
    return traces


def lag(turns: Turns = defaults.RUN, *, view: str = "text") -> Chart:
    """Plot how many words are still missing, and how many will be revised, around the end of speech.

    Args:
        turns: A run, its folder, or a list of traces.
        view: "text" reads whole partials, and "stable" only the words that the recognizer has committed to.
    """
    ends, moment = partial_statistics.turn_ends(_traces(turns, view))
    chart, axes = new_chart("How far partials trail the final", f"ms from {moment}", "words a turn, mean")
    if not ends:
        return say_empty(chart, "No turn has words to compare.")
    is_timed = ends[0][0].speech_end_ms is not None
    offsets_ms = [offset for offset in partial_statistics.OFFSETS_MS if is_timed or offset <= 0]
    means = partial_statistics.lags(ends, offsets_ms, view).mean(axis=0)
    colours = COLOUR["violet"], COLOUR["accent"]
    areas = axes.stackplot(offsets_ms, means[:, 1], means[:, 0], colors=colours, alpha=0.8)
    axes.axvline(0, color=COLOUR["ink"], linewidth=1, linestyle="--")
    axes.margins(x=0)
    add_legend(chart, [(areas[1], "still missing"), (areas[0], "revised later")])
    return chart


def lag_counts(turns: Turns = defaults.RUN, *, view: str = "text") -> Chart:
    """Plot the share of turns at each lag, at the end of speech and at the last partial.

    Args:
        turns: A run, its folder, or a list of traces.
        view: "text" reads whole partials, and "stable" only the words that the recognizer has committed to.
    """
    ends, moment = partial_statistics.turn_ends(_traces(turns, view))
    chart, axes = new_chart("Lag when the turn is over", "words from the final", "turns")
    if not ends:
        return say_empty(chart, "No turn has words to compare.")
    moments = {f"at {moment}": 0.0, "at the last partial": np.inf}
    found = np.minimum(partial_statistics.lags(ends, list(moments.values()), view).sum(axis=2), MOST_LAG_WORDS)
    places, width, entries = np.arange(MOST_LAG_WORDS + 1), 0.8 / len(moments), []
    for index, (name, colour) in enumerate(zip(moments, ("accent", "right"), strict=False)):
        shares = np.bincount(found[:, index], minlength=len(places)) / len(ends)
        bars = axes.bar(places - 0.4 + index * width, shares, width, align="edge", color=COLOUR[colour])
        entries.append((bars[0], name))
    axes.set_xticks(places, [*map(str, places[:-1]), f"{MOST_LAG_WORDS}+"])
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    add_legend(chart, entries)
    return chart


def punctuation(turns: Turns = defaults.RUN, *, view: str = "text") -> Chart:
    """Plot how often a partial ends like a sentence, before and after the speaker has finished.

    Args:
        turns: A run, its folder, or a list of traces.
        view: "text" reads whole partials, and "stable" only the words that the recognizer has committed to.
    """
    counts = partial_statistics.sentence_ends(_traces(turns, view), view)
    chart, axes = new_chart("Partials that end like a sentence", "", "partials")
    if not counts:
        return say_empty(chart, "No partial has words.")
    shares = [ending / total for ending, total in counts.values()]
    names = [f"{when}\n{total:,} partials" for when, (_, total) in counts.items()]
    bars = axes.bar(names, shares, 0.6, color=COLOUR["accent"])
    axes.bar_label(bars, [f"{share:.0%}" for share in shares], padding=2, color=COLOUR["ink"])
    axes.set_ylim(0, 1.1)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return chart


def labels(
    turns: Turns = defaults.RUN,
    *,
    withins: Sequence[int] = range(5),
    view: str = "text",
    keep_punctuation: bool = False,
) -> Chart:
    """Plot the positive rows that `label` would write at each `within`, and the share that came during speech.

    Args:
        turns: A run, its folder, or a list of traces.
        withins: The values of `within` to compare, in words from the final transcript.
        view: "text" reads whole partials, and "stable" only the words that the recognizer has committed to.
        keep_punctuation: As in `label`. It decides which partials count as repeats.
    """
    if not withins or min(withins) < 0:
        raise TracekitError(f"withins takes one or more numbers of words, from 0 up; not {withins!r}.")
    rule = LabelRule(view=view, keep_punctuation=keep_punctuation)
    counts = partial_statistics.positives(_traces(turns, view), rule, withins)
    chart, axes = new_chart("Partials labelled as finished", "within, in words of the final", "positive rows")
    kinds = {
        "before": ("during speech", "early"),
        "after": ("after the end", "right"),
        "unknown": ("time unknown", "muted"),
    }
    top, entries = np.zeros(len(withins)), []
    for when, (name, colour) in kinds.items():
        if counts[when].any():
            bars = axes.bar(list(map(str, withins)), counts[when], 0.65, top, color=COLOUR[colour])
            top += counts[when]
            entries.append((bars[0], name))
    if not entries:
        return say_empty(chart, "No partial is that close to its final.")
    timed = zip(counts["before"], counts["before"] + counts["after"], strict=True)
    shares = [f"{before / total:.0%} during" if total else "" for before, total in timed]
    axes.bar_label(bars, shares, padding=2, color=COLOUR["ink"], size=9)
    axes.set_ylim(0, top.max() * 1.12)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    add_legend(chart, entries)
    return chart
