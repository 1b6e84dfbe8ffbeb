"""Plots of a score."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tracekit import defaults
from tracekit.errors import require_choice
from tracekit.reporting.charts import COLOUR, Chart, add_legend, new_chart, say_empty
from tracekit.reporting.last_score import LastScore, ScoredDetector
from tracekit.scoring.fires import candidate_thresholds
from tracekit.scoring.verdict import share
from tracekit.storage.run import Run
from tracekit.storage.scores import StoredScores
from tracekit.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

BASELINE_STYLES = {"timer": ("ink", "--"), "word-count": ("missed", ":"), "punctuation": ("muted", "-.")}
NARROWEST_CUTOFF_RANGE = 0.15
# The name, colour and opacity of each kind of turn.
AREAS = {
    "right": ("right", "right", 0.6),
    "failed": ("cut off or early", "early", 0.6),
    "missed": ("missed", "missed", 0.22),
}


def _run(run: Run | PathLike) -> Run:
    return run if isinstance(run, Run) else Run(run)


def tradeoff(scored: "pd.DataFrame | Mapping[str, Any] | Run | PathLike" = defaults.RUN) -> Chart:
    """Plot cut-offs against latency for every detector of a score, in the range around its budget.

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
    _zoom(axes, summary)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(chart, entries)
    return chart


def _zoom(axes: Axes, summary: Mapping[str, Any]) -> None:
    """Show the range in which policies are chosen, and mark the budget and the user's present set-up."""
    budget, current = summary["settings"].get("budget", defaults.BUDGET), summary.get("current") or {}
    right = min(1, max(NARROWEST_CUTOFF_RANGE, 2 * budget, 1.25 * (current.get("cutoff_rate") or 0)))
    # Sparing the last few pauses takes very long waits. They may leave the plot, so that the rest stays apart.
    waits_ms = [float(np.interp(budget / 2, *np.transpose(line.get_xydata()))) for line in axes.lines]
    top = 1.15 * max(*waits_ms, current.get("latency_ms") or 0, 1)
    axes.set(xlim=(-0.02 * right, right), ylim=(0, top))
    axes.axvspan(-1, budget, color=COLOUR["accent"], alpha=0.07, linewidth=0)
    beside: dict[str, Any] = {"xytext": (4, 4), "textcoords": "offset points", "color": COLOUR["ink"], "size": 9}
    axes.axvline(budget, color=COLOUR["muted"], linewidth=1)
    axes.annotate(f"{share(budget)} budget", (budget, 0), **beside)
    if current and None not in (point := (current["cutoff_rate"], current["latency_ms"])):
        axes.plot(*point, "D", color=COLOUR["ink"], markersize=5)
        axes.annotate("your set-up", point, **beside)


def thresholds(run: Run | PathLike = defaults.RUN, *, mode: str | None = None, detector: str | None = None) -> Chart:
    """Plot right, missed and failed turns against the threshold, for one detector of the last score.

    Each point is a two-step policy with the score's delay and timeout. A turn has failed if it was cut off or fired
    early. A dashed line marks the scored threshold, unless the scored policy was graded.

    Args:
        run: A scored run or its folder.
        mode: "gated" fires only in silences, and is the default where pauses are known. "ungated" fires at any time.
        detector: One of the detectors that were named in the score. The default is the first.
    """
    named = {each.name: each for each in LastScore(_run(run)).detectors if not each.is_baseline}
    require_choice("detector, for this score,", detector := detector or next(iter(named)), tuple(named))
    require_choice("mode, for these traces,", mode := mode or named[detector].modes[0], named[detector].modes)
    return threshold_chart(named[detector], mode)


def threshold_chart(detector: ScoredDetector, mode: str) -> Chart:
    chart, axes = new_chart(f"Outcomes against the threshold, {mode}", "threshold", "turns")
    probabilities, scored = detector.tracks[mode].probability, detector.scored_policy(mode)
    if not (probabilities >= 0).any():
        return say_empty(chart, "The detector gave no probabilities, so no threshold matters.")
    values = np.unique([*candidate_thresholds(probabilities)[::3], *np.linspace(0, 1, 26), scored.threshold])
    two_step = detector.scored_policy("ungated")
    counts = [detector.outcomes(replace(two_step, threshold=value), mode).by_colour for value in values]
    shares = [[count[kind] / max(1, sum(count.values())) for count in counts] for kind in AREAS]
    names, colours, alphas = zip(*AREAS.values(), strict=True)
    areas = axes.stackplot(values, shares, colors=[COLOUR[colour] for colour in colours], linewidth=0)
    for area, alpha in zip(areas, alphas, strict=True):
        area.set_alpha(alpha)
    if not scored.waits:
        axes.axvline(scored.threshold, color=COLOUR["ink"], linewidth=1, linestyle="--")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    add_legend(chart, list(zip(areas, names, strict=True)))
    return chart
