"""The run folder: traces, splits, the dataset, scores and caches."""
