"""Turn a detector's language models into ONNX. Its audio models are ONNX already."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tracekit.detectors.moment import Moment
from tracekit.detectors.text import LanguageModel
from tracekit.storage.probability_cache import StoredAnswers
from tracekit.storage.run import Run
from tracekit.tables import read_rows
from tracekit.text import normalize
from tracekit.training.examples import COLUMNS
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


def add_drift(exported: LanguageModel, before: np.ndarray, after: np.ndarray) -> None:
    """Move the held-out answers as far as quantising moved the model's own, so that the policy is tuned for that.

    Held-out answers come from other models, so it is not known how quantising would move each one. Each takes the
    drift of a sampled text that had about the same probability, which costs no model call however large the run is.

    Args:
        exported: The exported model, which gets the moved answers.
        before: The original's probabilities for a sample of texts.
        after: The exported model's for the same texts.
    """
    if exported.held_out_file is None:
        return
    stored, order = StoredAnswers.read(exported.held_out_file), np.argsort(before)
    alike = order[np.searchsorted(before[order], stored.probabilities).clip(max=len(order) - 1)]
    moved = sigmoid(logit(stored.probabilities) + logit(after[alike]) - logit(before[alike]))
    exported.held_out_file = exported.folder.with_suffix(".parquet")
    StoredAnswers(stored.keys, moved).write(exported.held_out_file)
