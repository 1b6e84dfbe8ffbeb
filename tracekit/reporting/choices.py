"""The handful of policies that the page steps through, and how each turn ends under them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tracekit.policy import Policy
from tracekit.reporting.results import Results
from tracekit.scoring.fires import OUTCOMES, Fires, policy_figures
from tracekit.scoring.tuning import candidate_thresholds

CURVE_CUTOFF_RATES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35)
UNGATED_THRESHOLDS = 5


@dataclass(frozen=True, slots=True)
class Choice:
    title: str
    origin: str  # A sentence on which turns chose the policy, and so how far to trust its figures.
    policy: Policy
    mode: str
    fires: Fires
    counts: dict[str, Any]
    figures: dict[str, Any] | None  # Cut-offs and latency; only a gated policy has them.
    order: np.ndarray  # The counted turns, worst first.


def worst_first(fires: Fires, counted: np.ndarray) -> np.ndarray:
    """Early fires, then other interruptions, by the speech that was lost; then the longest waits."""
    latency_ms = np.nan_to_num(fires.latency_ms)
    is_early, is_missed = (fires.outcome == OUTCOMES.index(name) for name in ("early", "missed"))
    order = np.lexsort((-np.abs(latency_ms), ~is_missed, latency_ms >= 0, ~is_early))
    return order[(counted & fires.has_end)[order]]


def _choice(results: Results, title: str, origin: str, policy: Policy, mode: str) -> Choice:
    fires, counted = results.fires(policy, mode), results.counted(mode)
    figures = policy_figures(results.steps, policy, counted) if mode == "gated" else None
    return Choice(title, origin, policy, mode, fires, fires.counts(counted), figures, worst_first(fires, counted))


def _as_scored(results: Results) -> tuple[str, str, Policy]:
    return "As scored", "These are the settings of the last score.", results.policy


def _held_out(figures: dict[str, Any]) -> str:
    return (
        f"Chosen on validation turns. On the {figures['turns']:,} test turns alone it cuts off "
        f"{figures['cutoffs']:,} of {figures['pauses']:,} pauses and waits {figures['latency_ms']:,} ms."
    )


def _gated_policies(results: Results) -> list[tuple[str, str, Policy]]:
    """The scored one comes first, unless no threshold was given and the detector has a policy of its own."""
    figures, named = results.figures, [_as_scored(results)]
    if saved := figures["saved"]:
        own = ("Saved", "The policy saved with the detector.", Policy(**saved["policy"]))
        named.insert(0 if results.settings["threshold"] is None else 1, own)
    for budget, tuned in (figures["budgets"] or {}).items():
        named.append((f"{float(budget):.0%} budget", _held_out(tuned), Policy(**tuned["policy"])))
    for rate in CURVE_CUTOFF_RATES if figures["curve"] else ():
        point = min(figures["curve"], key=lambda point: abs(point["cutoff_rate"] - rate))
        if (policy := Policy(**point["policy"])) not in [taken for *_, taken in named]:
            origin = "Tuned on the turns shown here, so expect it to do worse on new ones."
            named.append(("On the curve", origin, policy))
    return named


def _ungated_policies(results: Results) -> list[tuple[str, str, Policy]]:
    """Without pause times only the threshold can be stepped through."""
    named = [_as_scored(results)]
    if best := results.figures["most_right"]:
        origin = "The threshold with the most right fires on validation turns."
        named.append(("Tuned", origin, replace(results.policy, threshold=best["threshold"])))
    candidates = candidate_thresholds(results.track.records(results.counted("ungated")).probability)
    spread = np.quantile(candidates, np.linspace(0.2, 0.95, UNGATED_THRESHOLDS), method="lower")
    for threshold in sorted(set(spread.tolist()) - {policy.threshold for *_, policy in named}):
        origin = "One of a few thresholds spread over the probabilities of the turns shown here."
        named.append(("Threshold", origin, replace(results.policy, threshold=threshold)))
    return named


def choose(results: Results) -> tuple[list[Choice], int]:
    """The choices from cautious to bold, and the index of the one that the page opens with."""
    mode = results.modes[0]
    named = _gated_policies(results) if mode == "gated" else _ungated_policies(results)
    found = [_choice(results, *each, mode) for each in named]
    choices = sorted(
        found,
        key=lambda c: (c.figures["cutoffs"], -(c.figures["latency_ms"] or 0)) if c.figures else (-c.policy.threshold,),
    )
    if mode == "gated":
        origin = "The scored threshold on every partial, even while the speaker is talking."
        choices.append(_choice(results, "Ungated", origin, results.policy, "ungated"))
    return choices, next(index for index, choice in enumerate(choices) if choice is found[0])
