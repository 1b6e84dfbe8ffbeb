"""The `export` step: a detector as ONNX, or its predictions for eot-bench."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tracekit import defaults
from tracekit.detectors.registry import Given, Reading, find_detectors
from tracekit.detectors.text_models import NextTokenModel, Question
from tracekit.errors import TracekitError
from tracekit.models.prompts import agent_line
from tracekit.scoring import eot_bench
from tracekit.scoring.evaluation import Conditions, Evaluation
from tracekit.scoring.tuning import BUDGETS
from tracekit.storage.run import Run, result_frame
from tracekit.storage.trace_store import write_parquet
from tracekit.tables import read_rows
from tracekit.training.examples import COLUMNS
from tracekit.training.folder import save_card, with_tuned_policy
from tracekit.util.files import PathLike, atomic_folder, require_replaceable, sample_folder
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd

DRIFT_TEXTS = 1000


def export_eot_bench(
    file: PathLike,
    detector: Given | None = None,
    *,
    run: PathLike = defaults.RUN,
    split: str | None = None,
    view: str | None = None,
    asr_latency_ms: int = 0,
    poll_ms: int = 0,
    recipe: str | None = None,
    prompt: str | None = None,
    answers: Sequence[str] = (),
    keep_punctuation: bool = False,
) -> "pd.DataFrame":
    """Write the predictions that eot-bench's `compute-metrics` takes, for the turns that `score` counts."""
    folder = Run(run)
    folder.header()
    require_replaceable(Path(file), "predictions")
    if Path(file).resolve().is_relative_to(folder.store.folder.resolve()):
        raise TracekitError(f"{file} would be read as traces. Name a file outside {folder.store.folder}.")
    (found,) = find_detectors(detector or (), folder, Reading(recipe, prompt, tuple(answers), keep_punctuation))
    evaluation = Evaluation(folder, [found], Conditions(split, view, asr_latency_ms=asr_latency_ms, poll_ms=poll_ms))
    spans = eot_bench.find_spans(evaluation.timeline, evaluation.turns.scored)
    if not len(spans.turn):
        raise TracekitError(
            "eot-bench needs the times of pauses, and these traces have none. Import them with --corpus."
        )
    if seen := int((evaluation.turns.seen[found.name] & evaluation.turns.scored).sum()):
        log.warning("%s was trained or tuned on %d of these turns.", found.name, seen)
    table = eot_bench.predictions_table(evaluation.timeline, spans, eot_bench.predict(spans, evaluation.track(found)))
    write_parquet(table, Path(file), {"kind": "predictions"}, "predictions")
    summary = {"path": str(file), "detector": found.name, "split": evaluation.turns.split, "seen_turns": seen}
    return result_frame(
        table, summary | {"turns": len(np.unique(spans.turn)), "spans": len(spans.turn), "rows": len(table)}
    )


def _drift_questions(detector: NextTokenModel, run: Run) -> list[Question]:
    """Partials from all over the run or, without one, the packaged cases."""
    if run.store.parts():
        traces = run.traces()
        chosen = traces[:: max(1, len(traces) * 10 // DRIFT_TEXTS)]
        texts = [(partial.read(detector.card.view), trace.context) for trace in chosen for partial in trace.partials]
    else:
        texts = [
            (row.text("transcript"), row.context())
            for row in read_rows(sample_folder() / "cases.csv", COLUMNS, ["transcript"])
        ]
    questions = dict.fromkeys(detector.question(text, agent_line(context)) for text, context in texts)
    return [question for question in questions if question[0]][:DRIFT_TEXTS] or [("hello", "")]


def export_onnx(
    folder: PathLike, detector: PathLike | None = None, *, run: PathLike = defaults.RUN, int8: bool = False
) -> "pd.DataFrame":
    """Write a merged model that runs without torch, with a policy chosen anew for it.

    Returns the probabilities of both on the texts that the drift was measured on.
    """
    import pandas as pd

    source, target = Run(run), Path(folder)
    if detector is None and not source.detector.exists():
        raise TracekitError(f"{source.folder} has no detector yet. Run `tracekit train` first.")
    (original,) = find_detectors(detector or (), source, Reading())
    if not isinstance(original, NextTokenModel) or original.card.runtime != "torch":
        raise TracekitError(f"{original.name} cannot be exported. Give a folder that `tracekit train` wrote.")
    require_replaceable(target, "onnx")
    from tracekit.models.onnx_export import write_onnx

    questions = _drift_questions(original, source)
    frame = pd.DataFrame({"text": [text for text, _ in questions], "original": original.ask(questions)})
    with atomic_folder(target, "onnx") as draft:
        log.info("Exporting %s.", original.name)
        del original.network
        write_onnx(original.torch_network(), draft, int8, original.card.max_tokens)
        original.tokens.save(draft)
        exported = NextTokenModel(str(folder), draft, replace(original.card, runtime="onnx"))
        frame["exported"] = exported.ask(questions)
        gap = (frame["exported"] - frame["original"]).abs()
        drift = {"texts": len(gap), "mean": float(gap.mean()), "max": float(gap.max())}
        card = exported.card = replace(exported.card, training=original.card.training | {"int8": int8, "drift": drift})
        if source.store.parts():
            card = with_tuned_policy(exported, source, card.budget or BUDGETS[0])
        else:
            log.warning("%s has no traces to choose a policy on, so the original's is kept.", source.folder)
        save_card(card, draft)
    frame.attrs["summary"] = {
        "path": str(folder),
        "int8": int8,
        "drift": drift,
        "policy": card.policy and asdict(card.policy),
        "budget": card.budget,
    }
    return frame
