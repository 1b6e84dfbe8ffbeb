"""The `score` command."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from tracekit import defaults
from tracekit.detectors.detector import parse_inputs
from tracekit.detectors.registry import BASELINES, CheckpointFormat, DetectorSource, find_detector, find_detectors
from tracekit.errors import TracekitError, require_range
from tracekit.scoring.current import parse_current
from tracekit.scoring.evaluation import BUDGETS, Conditions, Evaluation
from tracekit.scoring.gate import judge
from tracekit.scoring.metrics import GivenPolicy
from tracekit.scoring.notices import score_notices
from tracekit.scoring.results import to_json
from tracekit.scoring.score_tables import score_tables
from tracekit.scoring.scoreboard import Scoreboard
from tracekit.scoring.slices import slice_metrics, slice_names
from tracekit.spoken import DISTANCE_VERSION
from tracekit.storage.run import Run
from tracekit.storage.scores import own_detector_digest, save_scores
from tracekit.util.files import PathLike
from tracekit.util.ownership import is_writable
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd


def score(
    detector: DetectorSource | Sequence[DetectorSource] = (),
    *,
    run: PathLike = defaults.RUN,
    current: str | None = None,
    budget: float = defaults.BUDGET,
    inputs: str | None = None,
    threshold: float | None = None,
    delay_ms: int | None = None,
    timeout_ms: int | None = None,
    waits: Sequence[tuple[float, int]] = (),
    split: str | None = None,
    view: str | None = None,
    within: int = defaults.WITHIN,
    asr_latency_ms: int | None = None,
    poll_ms: int | None = None,
    model_ms: int | None = None,
    by: str | None = None,
    fail_above_cutoffs: float | None = None,
    fail_above_latency_ms: float | None = None,
    cache: bool = True,
    keep_untrusted: bool = False,
    **checkpoint: Any,
) -> "pd.DataFrame":
    """Measure how soon detectors end a turn and how often they cut the speaker off, beside three baselines.

    Args:
        detector: One or several names, folders or functions. The default is the run's own detector, else zero-shot.
        run: The run folder.
        current: Your present set-up, such as "timer,timeout_ms=800". The verdict then compares with it.
        budget: The share of pauses that a tuned policy may cut off. 5% and 10% are always measured too.
        inputs: "text", "audio" or "text,audio": what the app gives the detectors. The default is all they can use.
        threshold: With the next three, a policy to measure as it is. What is left out has the default of `Policy`.
        delay_ms: The shortest silence before the detector may end a turn.
        timeout_ms: The silence that ends a turn whatever the detector says.
        waits: The `(probability, wait_ms)` points of a graded policy.
        split: The turns that the counts cover. The default is "test" if a detector has met the run, else "all".
        view: "text" or "stable". The default is what the detectors were trained on.
        within: A fire is right on a partial within this many words of the final transcript.
        asr_latency_ms: How late partials arrive in the app. The default is what the first detector was tuned for.
        poll_ms: How often the app calls the detector, if it does so on a timer. The default is as above.
        model_ms: How long each model takes to answer. The default is what a detector's folder records, else 0.
        by: Also give the figures by "language", "speaker", "length" or a column of the corpus.
        fail_above_cutoffs: A limit on the share of pauses cut off. See "gate" and "gate_failures" in the summary.
        fail_above_latency_ms: A limit on the mean latency.
        cache: Whether to reuse and keep the models' answers.
        keep_untrusted: Take every turn as it was recorded: set none aside, and leave blips in the speech.
        **checkpoint: `recipe`, `prompt`, `answers` and `keep_punctuation`, for a checkpoint made elsewhere.

    Returns:
        A row for each detector. `attrs["summary"]` has every figure.
    """
    require_range("--fail-above-cutoffs, a share,", fail_above_cutoffs, 0, 1)
    require_range("--fail-above-latency-ms", fail_above_latency_ms, 0)
    require_range("--budget, a share,", budget, 0, 1)
    require_range("--within", within, 0)
    given, reading = GivenPolicy(threshold, delay_ms, timeout_ms, tuple(waits)), CheckpointFormat(**checkpoint)
    setup = None if current is None else parse_current(current)
    conditions = Conditions(view, asr_latency_ms, poll_ms, model_ms)
    folder = Run(run, keep_untrusted=keep_untrusted)
    folder.header()
    if can_store := is_writable(folder.folder):
        folder.require_ours("scores", "splits.parquet", *(["cache"] if cache else []))
    elif cache:
        raise TracekitError(f"{folder.folder} is read-only. Add --no-cache to score it without storing anything.")

    own_detector = own_detector_digest(folder)
    named = find_detectors(detector, folder.detector, reading)
    named = [each.on_inputs(parse_inputs(inputs)) for each in named] if inputs else named
    baselines = [find_detector(name) for name in BASELINES if name not in [each.name for each in named]]
    present = (find_detector(setup.detector, reading), setup.policy) if setup else None
    evaluation = Evaluation(folder, conditions.filled_in(named), cache)
    slices = slice_names(evaluation.timeline.traces, by) if by else None
    budgets = list(dict.fromkeys([float(budget), *BUDGETS]))
    board = Scoreboard(evaluation, named, baselines, given, present, budgets, split, within)

    gate = [
        outcome
        for name in board.named
        for outcome in judge(name, board.results[name], bool(given), fail_above_cutoffs, fail_above_latency_ms)
    ]
    counts_policy, timeline = board.counted["timer"].counts_policy, evaluation.timeline
    settings = {
        "split": board.split,
        "within": within,
        **asdict(evaluation.conditions),
        "threshold": threshold,
        "delay_ms": counts_policy.delay_ms,
        "timeout_ms": counts_policy.timeout_ms,
        "budget": budget,
        **({"keep_untrusted": True} if keep_untrusted else {}),
        **{name: value for name, value in {"waits": given.waits, "inputs": inputs, **asdict(reading)}.items() if value},
    }
    summary = {
        "signature": _signature(board, settings),
        "split": board.split,
        "turns": int(board.turns.sum()),
        "pauses": timeline.count_pauses(board.turns) if timeline.knows_pauses[board.turns].any() else None,
        "no_speech": evaluation.no_speech,
        **evaluation.checks,
        "verdict": board.results[board.named[0]].verdict,
        "notices": score_notices(evaluation, board.turns, board.results),
        "current": to_json(board.current),
        "detectors": to_json(board.results),
        "by": by,
        "slices": slice_metrics(slices, board) if slices else None,
        "gate": to_json(gate),
        "gate_failures": [outcome.message for outcome in gate if not outcome.passed],
        "settings": to_json(settings),
        "is_policy_given": bool(given),
        "split_by": evaluation.splits.by,
        "traces": evaluation.traces_digest,
        "own_detector": own_detector,
        "distance_version": DISTANCE_VERSION,
        "checks_version": folder.checks_version,
    }
    if can_store:
        save_scores(folder, summary, score_tables(board, within), keeps_others=bool(given or gate))
    else:
        log.warning("%s is read-only, so this score is not stored for `report` and `show`.", folder.folder)
    return score_frame(summary)


def _signature(board: Scoreboard, settings: Mapping[str, Any]) -> str:
    made_by = board.evaluation.header
    parts = {
        "tracekit": version("tracekit-eot"),
        "recognizer": made_by["recognizer"],
        **{name: made_by["settings"].get(name) for name in ("model", "step_ms")},
        "traces": board.evaluation.traces_digest[:8],
        "distance": DISTANCE_VERSION,
        "checks": board.evaluation.run.checks_version or None,
        **settings,
        "detectors": ",".join(f"{name}@{board.results[name].fingerprint[:8]}".rstrip("@") for name in board.named),
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items() if value is not None)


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
