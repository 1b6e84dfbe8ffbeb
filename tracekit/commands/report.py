"""The `report` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tracekit import defaults
from tracekit.errors import TracekitError, require_range
from tracekit.reporting.audio_check import AudioCheck
from tracekit.reporting.embedded_audio import embed_recordings
from tracekit.reporting.explorer import listening_order, turn_lengths_ms
from tracekit.reporting.last_score import LastScore
from tracekit.reporting.page import page_html
from tracekit.reporting.page_policies import PagePolicy, page_detectors
from tracekit.reporting.recommendation import recommend
from tracekit.scoring.results import to_json
from tracekit.storage.run import Run, result_frame
from tracekit.util.files import PathLike, atomic_file, require_replaceable
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd

AUDIO_TURNS = 200


def report(
    *, run: PathLike = defaults.RUN, audio: bool = True, audio_turns: int = AUDIO_TURNS, output: PathLike | None = None
) -> "pd.DataFrame":
    """Write the page for the run's last score. No model is loaded.

    Args:
        run: The run folder. Its scores must be as new as its traces and its detector.
        audio: Whether to embed recordings. Anyone who gets the page can then hear them.
        audio_turns: How many recordings to embed at most. The worst turns get theirs first.
        output: The .html file to write. The default is report.html in the run.

    Returns:
        A row for each policy of the first detector. `attrs["summary"]` has the page's "path", its "headline", its
        "next_command", its number of "recordings", and the policies of all its "detectors".
    """
    require_range("--audio-turns", audio_turns, 0)
    folder = Run(run)
    path = folder.report if output is None else Path(output)
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise TracekitError(f"The report is an .html file, and {path} is not one. Name one with --output.")
    require_replaceable(path, "report")
    score = LastScore(folder)
    answer, detectors = recommend(score), page_detectors(score)
    opening = next(each for each in detectors if each.scored is answer.detector)
    most = audio_turns if audio else 0
    wanted = listening_order(detectors, opening, most)
    recordings, unreadable = embed_recordings(score.traces, turn_lengths_ms(score), wanted, most, AudioCheck(folder))
    html = page_html(score, answer, detectors, opening, recordings).encode()
    with atomic_file(path, "report") as draft:
        draft.write_bytes(html)
    if recordings:
        log.warning("Anyone who gets the report can hear the recordings in it. --no-audio leaves them out.")

    rows = list(map(_row, detectors[0].policies))
    summary = {
        "path": str(path),
        "bytes": len(html),
        "detector": score.detectors[0].name,
        "turns": len(score.traces),
        "recordings": len(recordings),
        "unreadable_recordings": unreadable,
        "headline": answer.headline,
        "next_command": answer.next_step.command,
        "verdict": score.summary["verdict"],
        "signature": score.summary["signature"],
        "policies": rows,
        "detectors": {each.label: list(map(_row, each.policies)) for each in detectors},
    }
    columns = dict.fromkeys(name for row in rows for name in row)  # Only some rows have `waits`, for example.
    return result_frame(pa.table({name: [row.get(name) for row in rows] for name in columns}), summary)


def _row(shown: PagePolicy) -> dict[str, Any]:
    return {
        "title": shown.title,
        "mode": shown.mode,
        **shown.policy.to_json(),
        **to_json(shown.outcomes.counts),
        "cutoff_rate": shown.metrics and shown.metrics.cutoff_rate,
        "wait_ms": shown.metrics and shown.metrics.latency_ms,
        "command": shown.command,
    }
