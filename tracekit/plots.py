"""The plots of the report and the notebooks. Each returns a matplotlib figure, which Jupyter displays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tracekit import defaults
from tracekit.errors import TracekitError, require_choice
from tracekit.labelling.partials import LabelRule, require_view
from tracekit.reporting import measures
from tracekit.reporting.charts import COLOUR, Chart, add_legend, new_chart, say_empty
from tracekit.reporting.results import Results
from tracekit.scoring.fires import OUTCOMES
from tracekit.scoring.stored import StoredScores
from tracekit.scoring.tuning import candidate_thresholds
from tracekit.storage.run import Run
from tracekit.traces import Trace
from tracekit.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["labels", "lag", "lag_counts", "punctuation", "thresholds", "tradeoff"]

Turns = Run | PathLike | Sequence[Trace]
MOST_LAG_WORDS = 6
BASELINE_STYLES = {"timer": ("ink", "--"), "word-count": ("missed", ":"), "punctuation": ("muted", "-.")}


def _run(run: Run | PathLike) -> Run:
    return run if isinstance(run, Run) else Run(run)


def _traces(turns: Turns, view: str) -> Sequence[Trace]:
    traces = _run(turns).traces() if isinstance(turns, Run | str | os.PathLike) else turns
    require_view(traces, view)
    return traces


def lag(turns: Turns = defaults.RUN, *, view: str = "text") -> Chart:
    """Missing and revised words around the end of speech. `turns` is a run, its folder, or some traces."""
    ends, moment = measures.turn_ends(_traces(turns, view))
    chart, axes = new_chart("How far partials trail the final", f"ms from {moment}", "words a turn, mean")
    if not ends:
        return say_empty(chart, "No turn has words to compare.")
    is_timed = ends[0][0].speech_end_ms is not None
    offsets_ms = [offset for offset in measures.OFFSETS_MS if is_timed or offset <= 0]
    means = measures.lags(ends, offsets_ms, view).mean(axis=0)
    colours = COLOUR["violet"], COLOUR["accent"]
    areas = axes.stackplot(offsets_ms, means[:, 1], means[:, 0], colors=colours, alpha=0.8)
    axes.axvline(0, color=COLOUR["ink"], linewidth=1, linestyle="--")
    axes.margins(x=0)
    add_legend(chart, [(areas[1], "still missing"), (areas[0], "revised later")])
    return chart


def lag_counts(turns: Turns = defaults.RUN, *, view: str = "text") -> Chart:
    """The share of turns at each lag, at the end of speech and at the last partial."""
    ends, moment = measures.turn_ends(_traces(turns, view))
    chart, axes = new_chart("Lag when the turn is over", "words from the final", "turns")
    if not ends:
        return say_empty(chart, "No turn has words to compare.")
    moments = {f"at {moment}": 0.0, "at the last partial": np.inf}
    found = np.minimum(measures.lags(ends, list(moments.values()), view).sum(axis=2), MOST_LAG_WORDS)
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
    """How often a partial ends like a sentence, before and after the speaker has finished."""
    counts = measures.sentence_ends(_traces(turns, view), view)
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
    """The positive rows that `label` would write at each `within`, and the share that came during speech."""
    if not withins or min(withins) < 0:
        raise TracekitError(f"withins takes one or more numbers of words, from 0 up; not {withins!r}.")
    rule = LabelRule(view=view, keep_punctuation=keep_punctuation)
    counts = measures.positives(_traces(turns, view), rule, withins)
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


def tradeoff(scored: "pd.DataFrame | Mapping[str, Any] | Run | PathLike" = defaults.RUN) -> Chart:
    """Cut-offs against latency for every detector, from what `score` returned or from a scored run."""
    if isinstance(scored, Run | str | os.PathLike):
        scored = StoredScores(_run(scored)).summary
    summary = scored if isinstance(scored, Mapping) else scored.attrs["summary"]
    chart, axes = new_chart("Cut-offs against latency", "pauses cut off", "mean wait after the end, ms")
    colours, entries = cycle(("accent", "violet", "right", "pink", "early")), list[tuple[Artist, str]]()
    for name, result in summary["detectors"].items():
        if curve := result["curve"]:
            colour, dashes = BASELINE_STYLES.get(name) or (next(colours), "-")
            (line,) = axes.plot(
                [point["cutoff_rate"] for point in curve],
                [point["latency_ms"] for point in curve],
                color=COLOUR[colour],
                linestyle=dashes,
                linewidth=2.2 if "verdict" in result else 1.4,
                marker="o" if len(curve) == 1 else "",
            )
            entries.append((line, name))
    if not entries:
        return say_empty(chart, "These turns have no timed pauses to cut off.")
    axes.set_ylim(bottom=0)
    axes.set_xlim(-0.01, max(0.1, axes.get_xlim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(chart, entries)
    return chart


def thresholds(run: Run | PathLike | Results = defaults.RUN, *, mode: str | None = None) -> Chart:
    """Right, early and missed turns against the threshold, for the first detector of the last score.

    `mode` is "gated", the default where pauses are known, or "ungated".
    """
    results = run if isinstance(run, Results) else Results(_run(run))
    require_choice("mode, for these traces,", mode := mode or results.modes[0], results.modes)
    chart, axes = new_chart(f"Outcomes against the threshold, {mode}", "threshold", "turns")
    candidates = candidate_thresholds(results.track.probability)[::3]
    values = np.unique([*candidates, *np.linspace(0, 1, 26), results.policy.threshold])
    counts = [results.counts(replace(results.policy, threshold=value), mode) for value in values]
    turns = max(1, (results.counted(mode) & results.timeline.has_end).sum())
    shares = [[count[name] / turns for count in counts] for name in OUTCOMES]
    areas = axes.stackplot(values, shares, colors=[COLOUR[name] for name in OUTCOMES], linewidth=0)
    for area, alpha in zip(areas, (0.6, 0.6, 0.22), strict=True):
        area.set_alpha(alpha)
    entries: list[tuple[Artist, str]] = list(zip(areas, OUTCOMES, strict=True))
    if counts[0]["interrupted"] is not None:
        (line,) = axes.plot(values, [count["interrupted"] / turns for count in counts], color=COLOUR["ink"])
        entries.append((line, "interrupted"))
    axes.axvline(results.policy.threshold, color=COLOUR["ink"], linewidth=1, linestyle="--")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    add_legend(chart, entries)
    return chart
