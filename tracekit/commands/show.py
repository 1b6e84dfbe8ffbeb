"""The `show` command: a run's summary, or the timeline of one turn."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracekit import defaults
from tracekit.errors import TracekitError
from tracekit.labelling.lag import summarize_lag
from tracekit.labelling.partials import LabelRule, exclusion_reason, label_partials
from tracekit.policy import next_poll_ms
from tracekit.reporting.corpus_notices import corpus_notices
from tracekit.scoring.score_tables import stored_track
from tracekit.scoring.stability import summarize_stability
from tracekit.storage.dataset import OLD_DATASET_NOTICE, dataset_header, has_old_distance
from tracekit.storage.run import Run, result_frame
from tracekit.storage.scores import OLD_SCORE_NOTICE, StoredScores
from tracekit.traces import Trace
from tracekit.trust import REASONS
from tracekit.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd


def show(turn_id: str | None = None, *, run: PathLike = defaults.RUN, keep_untrusted: bool = False) -> "pd.DataFrame":
    """Summarise a run, or show one of its turns.

    Args:
        turn_id: The turn to show. The default is the whole run.
        run: The run folder.
        keep_untrusted: Take every turn as it was recorded: set none aside, and leave blips in the speech.

    Returns:
        A row for each turn of the run, or for each partial of the turn. `attrs["summary"]` has the run's figures, or
        the turn's pauses and its "fires": where each policy of the last score's first detector ends it.
    """
    folder = Run(run, keep_untrusted=keep_untrusted)
    return _run_overview(folder) if turn_id is None else _turn_overview(folder, turn_id)


def _scores(run: Run, notices: list[str]) -> StoredScores | None:
    """The run's scores. If they are missing or stale, the reason is added to `notices`."""
    try:
        return StoredScores(run)
    except TracekitError as error:
        notices.append(error.message)
        return None


def _run_overview(run: Run) -> "pd.DataFrame":
    header, traces = run.header(), run.traces()
    pauses = [None if trace.speech is None else len(trace.pauses) for trace in traces]
    trusted = [trace for trace in traces if not trace.set_aside]
    total = None if all(count is None for count in pauses) else sum(len(trace.pauses) for trace in trusted)
    notices = corpus_notices(trusted, total)
    dataset, scores = dataset_header(run), _scores(run, notices)
    if dataset and dataset["traces"] != run.traces_digest():
        dataset = None
        notices.append("The traces changed after the dataset was made. Run `tracekit label` again.")
    if dataset and has_old_distance(dataset):
        notices.append(OLD_DATASET_NOTICE)
    if scores and scores.has_old_distance:
        notices.append(OLD_SCORE_NOTICE)
    summary = {
        **{name: header[name] for name in ("recognizer", "settings", "libraries")},
        **summarize_lag(traces),
        "pauses": total,
        "speakers": len({trace.speaker for trace in traces} - {None}),
        "languages": dict(Counter(trace.language or "unknown" for trace in traces).most_common()),
        "stability": summarize_stability(trusted),
        "set_aside_turns": [{"id": t.id, "reason": t.set_aside, "final": t.final} for t in traces if t.set_aside],
        "repaired_turns": [trace.id for trace in traces if trace.blips and not trace.set_aside],
        "dataset": dataset and dataset["audit"],
        "verdict": scores and scores.summary["verdict"],
        "first_ids": [trace.id for trace in traces[:3]],
        "notices": notices,
    }
    columns: dict[str, Any] = {
        name: [getattr(t, name) for t in traces]
        for name in ("id", "speaker", "language", "final", "speech_end_ms", "set_aside")
    }
    return result_frame(pa.table(columns | {"partials": [len(t.partials) for t in traces], "pauses": pauses}), summary)


def _is_interrupted(fire: Mapping[str, Any], trace: Trace) -> bool | None:
    """Whether the speaker went on after the turn was ended, or None if that is not known."""
    if not trace.has_end:
        return fire["time_ms"] is not None
    return None if fire["latency_ms"] is None else fire["latency_ms"] < 0


def _turn_overview(run: Run, turn_id: str) -> "pd.DataFrame":
    trace, dataset, notices = run.trace(turn_id), dataset_header(run), list[str]()
    rule = LabelRule(*(dataset["settings"][name] for name in ("within", "rule", "view"))) if dataset else LabelRule()
    scores, fires = _scores(run, notices), []
    probabilities = np.full(len(trace.partials), -1.0)
    if scores:
        settings = scores.summary["settings"]
        asked_ms = next_poll_ms(
            np.array([p.time_ms for p in trace.partials], np.int64) + settings["asr_latency_ms"], settings["poll_ms"]
        )
        track = stored_track(scores.table("ungated"), scores.detector, [turn_id])
        probabilities = track.at(np.zeros(len(asked_ms), np.int64), asked_ms)
        stored = scores.table("turns").filter((pc.field("id") == turn_id) & (pc.field("detector") == scores.detector))
        fires = [fire | {"interrupted": _is_interrupted(fire, trace)} for fire in stored.to_pylist()]
        if not trace.set_aside and not any(
            fire["mode"] == "ungated" for fire in fires
        ):  # The budgets also cover turns of other splits.
            notices.append(f"This turn is not in the scored split ({scores.summary['split']}).")
    if trace.set_aside:
        notices.append(f"This turn is set aside from labels and figures, because {REASONS[trace.set_aside]}.")
    excluded = exclusion_reason(trace, rule)
    rows = [
        {
            **verdict.partial._asdict(),
            "distance": verdict.distance,
            "label": verdict.label,
            "left_out": excluded or verdict.left_out,
            "probability": probability if probability >= 0 else None,
        }
        for verdict, probability in zip(label_partials(trace, rule), probabilities.tolist(), strict=True)
    ]
    summary = {
        **{name: getattr(trace, name) for name in ("id", "language", "speaker", "reference", "final", "speech_end_ms")},
        "context": [message._asdict() for message in trace.context],
        "speech": trace.speech and [span._asdict() for span in trace.speech],
        "pauses": None if trace.speech is None else [span._asdict() for span in trace.pauses],
        "blips": [span._asdict() for span in trace.blips],
        "set_aside": trace.set_aside,
        "partials": rows,
        "view": rule.view,
        "fires": fires,
        "notices": notices,
    }
    return result_frame(pa.Table.from_pylist(rows), summary)
