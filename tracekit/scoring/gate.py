"""The gate for CI: whether the policy that would ship keeps to the user's limits."""

from collections.abc import Iterator
from typing import Literal

from tracekit.errors import TracekitError
from tracekit.scoring.results import DetectorMetrics, GateResult, PolicyMetrics
from tracekit.scoring.verdict import share
from tracekit.util.wording import counted

_WORDS = {
    "given": "the given policy ({policy})",
    "saved": "its saved policy ({policy})",
    "tuned": "policies tuned by folds to a budget of {budget}",
}


def judge(
    name: str, result: DetectorMetrics, is_given: bool, most_cutoffs: float | None, most_latency_ms: float | None
) -> Iterator[GateResult]:
    """Judges the policy that was given, else the detector's saved one, else the one tuned for the first budget."""
    judged: Literal["given", "saved", "tuned"] = "given" if is_given else "saved" if result.counted.saved else "tuned"
    budget, tuned = next(((budget, each.metrics) for budget, each in (result.budgets or {}).items()), (0.0, None))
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
                f"The limit on {'cut-offs' if figure == 'cutoff_rate' else 'latency'} cannot be checked: "
                "the turns have too few pauses, or no speech times."
            )
        side = "within" if value <= limit else "above"
        if figure == "cutoff_rate":
            found = f"cuts off {metrics.cutoffs:,} of {counted(metrics.pauses, 'pause')} ({value:.1%})"
            allowed = share(limit)
        else:
            found, allowed = f"answers in {value:,} ms over {counted(metrics.turns, 'turn')}", f"{limit:g} ms"
        words = _WORDS[judged].format(policy=metrics.policy.describe(), budget=share(budget))
        outcome = "Passed" if value <= limit else "Failed"
        message = f"{outcome}: with {words}, {name} {found}, {side} the limit of {allowed}."
        yield GateResult(name, judged, metrics.policy, figure, value, limit, value <= limit, message)
