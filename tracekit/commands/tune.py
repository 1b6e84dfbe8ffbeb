"""The `tune` command."""

from typing import TYPE_CHECKING, Any

from tracekit import defaults
from tracekit.detectors.detector import parse_inputs
from tracekit.detectors.plugin import Plugin
from tracekit.detectors.registry import CheckpointFormat, DetectorSource, find_detectors
from tracekit.errors import TracekitError, require_choice, require_range
from tracekit.scoring.evaluation import Conditions, Evaluation
from tracekit.scoring.results import to_json
from tracekit.storage.run import Run
from tracekit.training.saving import DetectorOutput
from tracekit.training.shipping import tune_detector, tuning_summary
from tracekit.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd


def tune(
    detector: DetectorSource | None = None,
    *,
    run: PathLike = defaults.RUN,
    output: PathLike | None = None,
    budget: float | None = None,
    asr_latency_ms: int | None = None,
    poll_ms: int | None = None,
    model_ms: int | None = None,
    by: str | None = None,
    inputs: str | None = None,
    view: str | None = None,
    keep_untrusted: bool = False,
    **checkpoint: Any,
) -> "pd.DataFrame":
    """Fit a detector's combiner and policy on a run, and save a folder that the Endpointer loads. No model is trained.

    Args:
        detector: Anything that `score` takes, except a Python plug-in. The default is the run's own, else zero-shot.
        run: The run folder. Its test turns are never used.
        output: The folder to write. The default is the detector's own folder if it is a local one, else `detector` in
            the run. A trained detector that is already there is renamed to `detector-1`, `detector-2` and so on.
        budget: The share of pauses that may be cut off. The default is the detector's own, else 0.05.
        asr_latency_ms: How late partials arrive in the app. The default is the detector's own, else 0.
        poll_ms: How often the app calls the text model, if it does so on a timer. The default is as above.
        model_ms: How long each model takes to answer in the app. The default is the detector's own, else measured.
        by: "language" gives each language with enough pauses a policy of its own.
        inputs: "text" or "audio" keeps only the models for that input.
        view: "text" or "stable". The default is what the detector was trained on.
        keep_untrusted: Take every turn as it was recorded: set none aside, and leave blips in the speech.
        **checkpoint: `recipe`, `prompt`, `answers` and `keep_punctuation`, for a checkpoint made elsewhere.

    Returns:
        A row of out-of-fold figures for each set of inputs. `attrs["summary"]` adds the policies.
    """
    import pandas as pd

    require_range("--budget, a share,", budget, 0, 1)
    require_choice("--by", by or "language", ("language",))
    folder, conditions = Run(run, keep_untrusted=keep_untrusted), Conditions(view, asr_latency_ms, poll_ms, model_ms)
    folder.header()
    folder.require_ours("cache", "splits.parquet")
    (found,) = find_detectors(detector, folder.detector, CheckpointFormat(**checkpoint))
    found = found.on_inputs(parse_inputs(inputs)) if inputs else found
    if plugins := [member.name for member in found.members if isinstance(member, Plugin)]:
        raise TracekitError(
            f"{plugins[0]} is a Python plug-in. It cannot be saved, as a detector's folder runs no code."
        )
    target = DetectorOutput(folder, output or found.folder, "onnx" if "int8" in found.training else "detector")
    budget = next(value for value in (budget, found.budget, defaults.BUDGET) if value is not None)
    with folder.lock("detector"), target.writing():
        evaluation = Evaluation(folder, conditions.filled_in([found]))
        tuned = tune_detector(evaluation, found, budget, by is not None)
        target.save(tuned.detector)
    summary = {"detector": str(target.path), "previous": target.previous, **tuning_summary(tuned.detector, tuned)}
    summary |= evaluation.checks
    frame = pd.DataFrame.from_dict(to_json(tuned.out_of_fold), orient="index")
    frame = frame.rename_axis("inputs")
    frame.attrs["summary"] = summary
    return frame
