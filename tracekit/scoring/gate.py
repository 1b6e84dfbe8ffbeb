"""The gate for CI: whether the policy that would ship keeps to the user's limits."""

from collections.abc import Iterator
from typing import Literal

from tracekit.errors import TracekitError
from tracekit.scoring.results import DetectorMetrics, GateResult, PolicyMetrics

_WORDS = {"given": "the given policy", "saved": "its saved policy", "tuned": "its tuned policy"}


def judge(
    name: str, result: DetectorMetrics, is_given: bool, most_cutoffs: float | None, most_latency_ms: float | None
) -> Iterator[GateResult]:
    """Judges the policy that was given, else the detector's saved one, else the one tuned for the first budget."""
    judged: Literal["given", "saved", "tuned"] = "given" if is_given else "saved" if result.counted.saved else "tuned"
    tuned = next((each.metrics for each in (result.budgets or {}).values()), None)
    metrics: PolicyMetrics | None = {
        "given": result.counted.at_threshold,
        "saved": result.counted.saved,
        "tuned": tuned,
    }[judged]
    limits: dict[Literal["cutoff_rate", "latency_ms"], float | None] = {
        "cutoff_rate": most_cutoffs,
        "latency_ms": most_latency_ms,
    }
    for figure, limit in limits.items():
        if limit is None:
            continue
        if metrics is None or (value := getattr(metrics, figure)) is None:
            raise TracekitError(
                f"The limit on {figure} cannot be checked: the turns have too few pauses, or no speech times."
            )
        side = "within" if value <= limit else "above"
        found = (
            f"cuts off {value:.1%} of {metrics.pauses:,} pauses, {side} the limit of {limit * 100:g}%"
            if figure == "cutoff_rate"
            else f"answers in {value:,} ms over {metrics.turns:,} turns, {side} the limit of {limit:g} ms"
        )
        outcome = "Passed" if value <= limit else "Failed"
        message = f"{outcome}: with {_WORDS[judged]} ({metrics.policy.describe()}), {name} {found}."
        yield GateResult(name, judged, metrics.policy, figure, value, limit, value <= limit, message)
