"""The plots of the report and the notebooks. Each returns a matplotlib figure, which Jupyter displays."""

from tracekit.reporting.partial_plots import labels, lag, lag_counts, punctuation
from tracekit.reporting.score_plots import thresholds, tradeoff

__all__ = ["labels", "lag", "lag_counts", "punctuation", "thresholds", "tradeoff"]
