"""The `export` command: a detector as ONNX, or its predictions for eot-bench."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tracekit import defaults
from tracekit.detectors.detector import Detector, Mode
from tracekit.detectors.plugin import Plugin
from tracekit.detectors.registry import CheckpointFormat, DetectorSource, find_detectors
from tracekit.detectors.text import Classifier, LanguageModel
from tracekit.errors import TracekitError
from tracekit.policy import Policy
from tracekit.scoring import eot_bench
from tracekit.scoring.evaluation import Conditions, DetectorOnRun, Evaluation
from tracekit.storage.run import Run, result_frame
from tracekit.storage.trace_store import write_parquet
from tracekit.training.exporting import add_drift, drift_moments, export_member
from tracekit.training.saving import DetectorOutput
from tracekit.training.shipping import CannotTune, Tuned, tune_detector, tuning_summary
from tracekit.util.files import PathLike, require_replaceable
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd


def export_eot_bench(
    file: PathLike,
    detector: DetectorSource | None = None,
    *,
    run: PathLike = defaults.RUN,
    split: str | None = None,
    view: str | None = None,
    asr_latency_ms: int | None = None,
    poll_ms: int | None = None,
    **checkpoint: Any,
) -> "pd.DataFrame":
    """Write the predictions that eot-bench's `compute-metrics` takes, for the turns that `score` counts.

    Args:
        file: The Parquet file to write.
        detector: As for `score`, as are all the other arguments.

    Returns:
        The rows of the file. `attrs["summary"]` counts them.
    """
    folder = Run(run, keep_untrusted=True)  # The benchmark decides which rows count, and wants them all.
    folder.header()
    require_replaceable(Path(file), "predictions")
    if Path(file).resolve().is_relative_to(folder.store.folder.resolve()):
        raise TracekitError(f"{file} would be read as traces. Name a file outside {folder.store.folder}.")
    (found,) = find_detectors(detector, folder.detector, CheckpointFormat(**checkpoint))
    evaluation = Evaluation(folder, Conditions(view, asr_latency_ms, poll_ms).filled_in([found]))
    on_run = DetectorOnRun(evaluation, found)
    split, turns = evaluation.counted_turns([on_run], split)
    spans = eot_bench.find_spans(evaluation.timeline, turns)
    if not len(spans.turn):
        raise TracekitError(
            "eot-bench needs the times of pauses, and these traces have none. Import them with --corpus."
        )
    if seen := int((on_run.seen & turns).sum()):
        log.warning("%s was trained or tuned on %d of these turns.", found.name, seen)
    track = on_run.track(turns, on_run.steps(on_run.observations(turns)))
    table = eot_bench.predictions_table(evaluation.timeline, spans, eot_bench.predict(spans, track))
    write_parquet(table, Path(file), {"kind": "predictions"}, "predictions")
    summary = {"path": str(file), "detector": found.name, "split": split, "seen_turns": seen}
    return result_frame(
        table, summary | {"turns": len(np.unique(spans.turn)), "spans": len(spans.turn), "rows": len(table)}
    )


def export_onnx(
    folder: PathLike, detector: PathLike | None = None, *, run: PathLike = defaults.RUN, int8: bool = False
) -> "pd.DataFrame":
    """Write a detector that runs without torch, with its policies tuned again for the exported files.

    The folder also gets the VAD, test vectors and `GUIDE.md`, which explains how to run it in another language.

    Args:
        folder: The folder to write.
        detector: As for `tune`. The default is the run's own.
        run: The run to tune on. Without traces, the detector's policies are kept.
        int8: Whether the language model gets int8 matrices, which are quicker and move its answers a little.

    Returns:
        The probabilities of the original and the exported language model, on the texts that the drift was measured on.
    """
    import pandas as pd

    source = Run(run)
    if detector is None and not source.detector.exists():
        raise TracekitError(f"{source.folder} has no detector yet. Run `tracekit train` first.")
    (original,) = find_detectors(detector, source.detector)
    models = [member for member in original.members if isinstance(member, LanguageModel)]
    is_exported = any(model.config.runtime == "onnx" for model in models)
    if is_exported or any(isinstance(member, Plugin | Classifier) for member in original.members):
        raise TracekitError(f"{original.name} cannot be exported. Give a folder that `tracekit train` wrote.")
    target = DetectorOutput(source, folder, "onnx")
    evaluation = None
    if any(trace.is_usable for trace in source.iter_traces()):
        source.require_ours("cache", "splits.parquet")
        evaluation = Evaluation(source, Conditions().filled_in([original]))
    rows: list[tuple[str, float, float]] = []
    with target.writing() as work:
        log.info("Exporting %s.", original.name)
        members = {member.name: member for member in original.members}
        for model in models:
            members[model.name] = exported = export_member(model, work / model.name, int8)
            moments = drift_moments(model, source, original.view or "text")
            texts = (model.question(moment)[0] for moment in moments)
            before, after = model.ask(moments), exported.ask(moments)
            rows += zip(texts, before, after, strict=True)
            if int8:
                add_drift(exported, before, after)
        frame = pd.DataFrame(rows, columns=["text", "original", "exported"])
        gaps = np.abs([before - after for _, before, after in rows] or [0])
        drift = {"texts": len(rows), "mean": float(gaps.mean()), "max": float(gaps.max())}
        training = {**original.training, "int8": int8, "drift": drift}
        converted = replace(original, members=tuple(members.values()), training=training)
        converted, tuned = _tuned_again(converted, evaluation, [model.name for model in models])
        target.save(converted)
    frame.attrs["summary"] = {"path": str(folder), "int8": int8, "drift": drift, **tuning_summary(converted, tuned)}
    return frame


def _tuned_again(
    detector: Detector, evaluation: Evaluation | None, exported: Collection[str]
) -> tuple[Detector, Tuned | None]:
    """Tuned for its own budget, with the `exported` members timed anew. If it cannot be, it keeps its policies."""
    error = CannotTune(detector.name, "the run has no traces.")
    if evaluation and detector.members_for("audio") and not evaluation.questions.has_audio.any():
        error = CannotTune(detector.name, "it listens, and the run has no recordings that can be read.")
    elif evaluation:
        budget = defaults.BUDGET if detector.budget is None else detector.budget
        model_ms = {name: ms for name, ms in detector.conditions.model_ms.items() if name not in exported}
        untimed = replace(detector, conditions=replace(detector.conditions, model_ms=model_ms))
        try:
            tuned = tune_detector(evaluation, untimed, budget, any(m.by_language for m in detector.modes.values()))
            return tuned.detector, tuned
        except CannotTune as raised:
            error = raised
    if not detector.modes and detector.combines:
        raise error
    log.warning("The original's policy is kept, as it cannot be tuned again: %s", error.reason)
    return replace(detector, modes=detector.modes or dict.fromkeys(detector.possible_inputs, Mode(Policy()))), None
