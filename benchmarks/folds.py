"""Detectors for five folds of speakers, each from the default `label` and `train` on the other four."""

from pathlib import Path

import numpy as np

import tracekit
from tracekit import Run
from tracekit.util.files import digest

FOLDS = 5


def fold_of_turns(traces: list[tracekit.Trace], known: list[tracekit.Trace]) -> np.ndarray:
    """The fold of each of `traces`, when the speakers of the `known` turns are dealt out in the order of a hash."""
    speakers = sorted({trace.speaker for trace in known}, key=digest)
    return np.array([speakers.index(trace.speaker) % FOLDS for trace in traces])


def training_run(run: Run, out: Path, fold: int) -> Run:
    """A run of all the speakers outside the fold, with its detector. One that is already in `out` is kept."""
    own = Run(out / f"fold-{fold}")
    if not own.store.parts():
        traces, header = Run(run.folder, keep_untrusted=True).traces(), run.header()
        own.folder.mkdir(parents=True, exist_ok=True)
        run.cache.mkdir(exist_ok=True)
        own.cache.symlink_to(run.cache.resolve())  # Answers are known by content, so the folds can share them.
        with own.writer(header["recognizer"], header["settings"]) as writer:
            writer.add(trace for trace, home in zip(traces, fold_of_turns(traces, traces), strict=True) if home != fold)
    if not own.detector.exists():
        tracekit.label(run=own.folder)
        tracekit.train(run=own.folder)
    return own
