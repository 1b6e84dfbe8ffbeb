"""Turn a detector's language models into ONNX. Its audio models are ONNX already."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tracekit.detectors.moment import Moment
from tracekit.detectors.text import LanguageModel
from tracekit.scoring.evaluation import Evaluation
from tracekit.storage.run import Run
from tracekit.tables import read_rows
from tracekit.text import normalize
from tracekit.training.examples import COLUMNS
from tracekit.training.held_out import store_held_out
from tracekit.util.files import sample_folder
from tracekit.util.log_odds import logit, sigmoid

DRIFT_TEXTS = 1000


def drift_moments(member: LanguageModel, run: Run, view: str) -> list[Moment]:
    """Distinct partials from all over the run or, without one, the packaged cases."""
    if run.store.parts():
        traces = run.traces()
        chosen = traces[:: max(1, len(traces) * 10 // DRIFT_TEXTS)]
        texts = [(partial.read(view), trace.context) for trace in chosen for partial in trace.partials]
    else:
        rows = read_rows(sample_folder() / "cases.csv", COLUMNS, ["transcript"])
        texts = [(row.text("transcript"), row.context()) for row in rows]
    moments = (Moment(normalize(raw), raw, context) for raw, context in texts)
    distinct = {member.question(moment): moment for moment in moments if moment.text}
    return list(distinct.values())[:DRIFT_TEXTS] or [Moment("hello", "hello")]


def export_member(original: LanguageModel, folder: Path, int8: bool) -> LanguageModel:
    """The member as a merged ONNX model in the new `folder`."""
    from tracekit.models.onnx_export import write_onnx

    folder.mkdir()
    write_onnx(original.torch_network(), folder, int8, original.config.max_tokens)
    original.tokens.save(folder)
    exported = LanguageModel(original.name, folder, replace(original.config, runtime="onnx"))
    exported.trained_on, exported.held_out_file = original.trained_on, original.held_out_file
    return exported


def add_drift(evaluation: Evaluation, original: LanguageModel, exported: LanguageModel) -> None:
    """Move the held-out answers as far as quantising moved the model's own, so that the policy is tuned for that."""
    questions = evaluation.questions
    held_out = questions.held_out(original)
    turns = ~questions.unanswered_turns(original, held_out)
    if turns.any() and not np.isnan(held_out).all():
        drift = logit(questions.ask(exported, turns)) - logit(questions.ask(original, turns))
        with np.errstate(invalid="ignore"):  # NaN stands where there is no answer.
            moved = sigmoid(logit(held_out) + drift)
        store_held_out(evaluation, exported, moved, exported.folder.with_suffix(".parquet"))
