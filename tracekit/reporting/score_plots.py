"""Plots of a score."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tracekit import defaults
from tracekit.errors import require_choice
from tracekit.reporting.charts import COLOUR, Chart, add_legend, new_chart, say_empty
from tracekit.reporting.last_score import LastScore
from tracekit.scoring.fires import OUTCOMES, candidate_thresholds
from tracekit.storage.run import Run
from tracekit.storage.scores import StoredScores
from tracekit.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

BASELINE_STYLES = {"timer": ("ink", "--"), "word-count": ("missed", ":"), "punctuation": ("muted", "-.")}


def _run(run: Run | PathLike) -> Run:
    return run if isinstance(run, Run) else Run(run)


def tradeoff(scored: "pd.DataFrame | Mapping[str, Any] | Run | PathLike" = defaults.RUN) -> Chart:
    """Plot cut-offs against latency for every detector of a score.

    Each curve is tuned on the turns that it shows, so it flatters its detector.

    Args:
        scored: What `score` returned, its `attrs["summary"]`, or a scored run or its folder.
    """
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
                linewidth=1.4 if result["is_baseline"] else 2.2,
                marker="o" if len(curve) == 1 else "",
            )
            entries.append((line, f"{name} (earlier)" if "earlier_score" in result else name))
    if not entries:
        return say_empty(chart, "These turns have no timed pauses to cut off.")
    axes.set_ylim(bottom=0)
    axes.set_xlim(-0.01, max(0.1, axes.get_xlim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(chart, entries)
    return chart


def thresholds(run: Run | PathLike = defaults.RUN, *, mode: str | None = None) -> Chart:
    """Plot right, early and missed turns against the threshold, for the first detector of the last score.

    Each point is a two-step policy with the score's delay and timeout. A dashed line marks the scored threshold,
    unless the scored policy was graded.

    Args:
        run: A scored run or its folder.
        mode: "gated" fires only in silences, and is the default where pauses are known. "ungated" fires at any time.
    """
    score = LastScore(_run(run))
    require_choice("mode, for these traces,", mode := mode or score.modes[0], score.modes)
    return threshold_chart(score, mode)


def threshold_chart(score: LastScore, mode: str) -> Chart:
    chart, axes = new_chart(f"Outcomes against the threshold, {mode}", "threshold", "turns")
    probabilities, scored = score.tracks[mode].probability, score.scored_policy(mode)
    if not (probabilities >= 0).any():
        return say_empty(chart, "The detector gave no probabilities, so no threshold matters.")
    values = np.unique([*candidate_thresholds(probabilities)[::3], *np.linspace(0, 1, 26), scored.threshold])
    two_step = score.scored_policy("ungated")
    counts = [score.outcomes(replace(two_step, threshold=value), mode).counts for value in values]
    turns = max(1, counts[0].right + counts[0].early + counts[0].missed)
    shares = [[getattr(count, name) / turns for count in counts] for name in OUTCOMES]
    areas = axes.stackplot(values, shares, colors=[COLOUR[name] for name in OUTCOMES], linewidth=0)
    for area, alpha in zip(areas, (0.6, 0.6, 0.22), strict=True):
        area.set_alpha(alpha)
    entries: list[tuple[Artist, str]] = list(zip(areas, OUTCOMES, strict=True))
    if counts[0].interrupted is not None:
        (line,) = axes.plot(values, [(count.interrupted or 0) / turns for count in counts], color=COLOUR["ink"])
        entries.append((line, "interrupted"))
    if not scored.waits:
        axes.axvline(scored.threshold, color=COLOUR["ink"], linewidth=1, linestyle="--")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    add_legend(chart, entries)
    return chart
