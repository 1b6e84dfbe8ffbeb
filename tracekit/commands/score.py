"""The `score` step."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from tracekit import defaults
from tracekit.detectors.base import Detector
from tracekit.detectors.baselines import BASELINES, Baseline
from tracekit.detectors.registry import Given, Reading, find_detectors
from tracekit.errors import TracekitError, require_range
from tracekit.policy import Policy
from tracekit.scoring import eot_bench
from tracekit.scoring.evaluation import Conditions, Evaluation
from tracekit.scoring.figures import Figures
from tracekit.scoring.slices import slice_figures, slice_names
from tracekit.scoring.stored import own_detector_digest, save_scores
from tracekit.scoring.tuning import BUDGETS
from tracekit.scoring.verdict import RIVALS, notices, sentence, why_no_budgets
from tracekit.storage.run import Run
from tracekit.util.files import PathLike
from tracekit.util.ownership import is_writable
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd


def score(
    detector: Given | Sequence[Given] = (),
    *,
    run: PathLike = defaults.RUN,
    threshold: float | None = None,
    split: str | None = None,
    view: str | None = None,
    within: int = defaults.WITHIN,
    delay_ms: int = defaults.DELAY_MS,
    timeout_ms: int = defaults.TIMEOUT_MS,
    asr_latency_ms: int = 0,
    poll_ms: int = 0,
    by: str | None = None,
    fail_above_cutoffs: float | None = None,
    fail_above_latency_ms: float | None = None,
    recipe: str | None = None,
    prompt: str | None = None,
    answers: Sequence[str] = (),
    keep_punctuation: bool = False,
    cache: bool = True,
) -> "pd.DataFrame":
    """Score detectors beside the baselines, a row for each. `attrs["summary"]` has every figure.

    A limit that is passed is listed in the summary under "gate_failures".
    """
    require_range("--fail-above-cutoffs, a share,", fail_above_cutoffs, 0, 1)
    require_range("--fail-above-latency-ms", fail_above_latency_ms, 0)
    Policy(threshold or 0, delay_ms, timeout_ms)  # Refuses bad values before any model is loaded.
    folder, conditions = Run(run), Conditions(split, view, within, asr_latency_ms, poll_ms)
    folder.header()
    if can_store := is_writable(folder.folder):
        folder.require_ours("scores", "splits.parquet", *(["cache"] if cache else []))
    elif cache:
        raise TracekitError(f"{folder.folder} is read-only. Add --no-cache to score it without storing anything.")
    own_detector = own_detector_digest(folder)
    reading = Reading(recipe, prompt, tuple(answers), keep_punctuation)
    asked = find_detectors(detector, folder, reading)
    names = [each.name for each in asked]
    detectors = [*asked, *(Baseline(name) for name in BASELINES if name not in names)]
    evaluation = Evaluation(folder, detectors, conditions, cache)
    slices = slice_names(evaluation.turns.traces, by) if by else None
    figures = {
        each.name: Figures(evaluation, each, Policy(_threshold(each, threshold), delay_ms, timeout_ms))
        for each in detectors
    }

    spans = eot_bench.find_spans(evaluation.timeline, evaluation.turns.scored)
    results = {name: each.summary(spans, {rival: figures[rival] for rival in RIVALS}) for name, each in figures.items()}
    for name in names:
        results[name]["verdict"] = sentence(name, results[name]["budgets"], why_no_budgets(evaluation))
    turns, timeline = evaluation.turns, evaluation.timeline
    settings = asdict(conditions) | {
        "split": turns.split,
        "view": timeline.view,
        "threshold": threshold,
        "delay_ms": delay_ms,
        "timeout_ms": timeout_ms,
        **{name: value for name, value in asdict(reading).items() if value},
    }
    summary = {
        "signature": _signature(evaluation, settings, asked),
        "split": turns.split,
        "turns": int(turns.scored.sum()),
        "pauses": evaluation.pauses(turns.scored) if timeline.knows_pauses[turns.scored].any() else None,
        "no_speech": evaluation.no_speech,
        "verdict": results[names[0]]["verdict"],
        "notices": notices(evaluation, results),
        "detectors": results,
        "by": by,
        "slices": slice_figures(slices, turns.scored, figures) if slices else None,
        "gate_failures": _gate(
            {name: results[name] for name in names}, threshold, fail_above_cutoffs, fail_above_latency_ms
        ),
        "settings": settings,
        "split_by": evaluation.splits.by,
        "traces": evaluation.traces_digest,
        "own_detector": own_detector,
    }
    if can_store:
        save_scores(folder, summary, figures, names)
    else:
        log.warning("%s is read-only, so this score is not stored for `report` and `show`.", folder.folder)
    return score_frame(summary)


def _threshold(detector: Detector, given: float | None) -> float:
    if given is not None:
        return given
    return detector.card.policy.threshold if detector.card and detector.card.policy else defaults.THRESHOLD


def _signature(evaluation: Evaluation, settings: Mapping[str, Any], asked: Sequence[Detector]) -> str:
    made_by = evaluation.header
    parts = {
        "tracekit": version("tracekit-eot"),
        "recognizer": made_by["recognizer"],
        **{name: made_by["settings"].get(name) for name in ("model", "step_ms")},
        "traces": evaluation.traces_digest[:8],
        **settings,
        "detectors": ",".join(f"{each.name}@{each.fingerprint[:8]}".rstrip("@") for each in asked),
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items() if value is not None)


def _gate(
    results: Mapping[str, Any], threshold: float | None, cutoffs: float | None, latency_ms: float | None
) -> list[str]:
    """Judges the policy that would ship: the one given, else the detector's own, else the 5% budget's."""
    failures = []
    for name, result in results.items():
        tuned = (result["budgets"] or {}).get(str(BUDGETS[0]))
        judged = (result["at_threshold"] if threshold is not None else result["saved"] or tuned) or {}
        for key, limit in (("cutoff_rate", cutoffs), ("latency_ms", latency_ms)):
            if limit is not None and judged.get(key) is None:
                raise TracekitError(
                    f"The limit on {key} cannot be checked: the turns have too few pauses, or no speech times."
                )
            if limit is not None and judged[key] > limit:
                failures.append(f"{name}: {key} is {judged[key]:.4g}, above the limit of {limit:g}.")
    return failures


def score_frame(summary: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    from tracekit.reporting.display import as_score

    rows = {}
    for name, result in summary["detectors"].items():
        row = {"threshold": result["threshold"], "auc": result["auc"]}
        for mode in ("ungated", "gated"):
            row |= {f"{mode}_{key}": value for key, value in (result[mode] or {}).items()}
        for budget, figures in (result["budgets"] or {}).items():
            row |= {f"{key}_at_{float(budget) * 100:g}": figures[key] for key in ("cutoff_rate", "latency_ms")}
        rows[name] = row
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("detector")
    frame.attrs["summary"] = summary
    return as_score(frame)
