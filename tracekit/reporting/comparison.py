"""The rows of the page's table of tuned detectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tracekit.reporting.last_score import is_tuned_by_folds, read_metrics
from tracekit.scoring.results import PolicyMetrics


@dataclass(frozen=True, slots=True)
class TunedRow:
    """One detector's figures at each budget, on one set of turns."""

    name: str
    result: Mapping[str, Any]  # The detector's entry in the summary.
    basis: str  # "folds", "out of fold" or, for a score of version 1, "test turns".
    by_budget: Mapping[float, PolicyMetrics]

    @property
    def pauses(self) -> int:
        return next(iter(self.by_budget.values())).pauses


def tuned_rows(summary: Mapping[str, Any]) -> list[TunedRow]:
    """A detector that was trained on this run has two rows, and one that could not be tuned has none."""
    rows = []
    for name, result in summary["detectors"].items():
        basis = "folds" if is_tuned_by_folds(result) else "test turns"
        for key, label in (("out_of_fold", "out of fold"), ("budgets", basis)):
            if stored := result.get(key):
                by_budget = {float(budget): read_metrics(figures) for budget, figures in stored.items()}
                rows.append(TunedRow(name, result, label, by_budget))
    return rows
