"""Detectors: their members (text models, audio models, baselines and plug-ins), the combiner, and saved folders."""
