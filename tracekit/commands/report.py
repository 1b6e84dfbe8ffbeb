"""The `report` step."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from tracekit import defaults
from tracekit.errors import TracekitError, require_range
from tracekit.reporting.audio_check import AudioCheck
from tracekit.reporting.choices import choose
from tracekit.reporting.explorer import listening_order, page_data, turn_records
from tracekit.reporting.naming import score_commands
from tracekit.reporting.page import page_html
from tracekit.reporting.results import Results
from tracekit.reporting.sound import recordings
from tracekit.storage.run import Run, result_frame
from tracekit.util.files import PathLike, atomic_file, require_replaceable
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd

AUDIO_TURNS = 200


def report(
    *, run: PathLike = defaults.RUN, audio: bool = True, audio_turns: int = AUDIO_TURNS, output: PathLike | None = None
) -> "pd.DataFrame":
    """Write the page for the run's last score, and return a row for each policy on it.

    `attrs["summary"]` has the page's "path" and the number of "recordings" that it holds.
    """
    require_range("--audio-turns", audio_turns, 0)
    folder = Run(run)
    path = folder.report if output is None else Path(output)
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise TracekitError(f"The report is an .html file, and {path} is not one. Name one with --output.")
    require_replaceable(path, "report")
    results = Results(folder)
    (choices, opening), turns = choose(results), turn_records(results)
    most, lengths_ms = audio_turns if audio else 0, [turn["length_ms"] for turn in turns]
    wanted = listening_order(choices, opening, most)
    sounds, unreadable = recordings(results.traces, lengths_ms, wanted, most, AudioCheck(folder))
    command = score_commands(results)
    html = page_html(results, choices, opening, command, page_data(turns, choices), sounds).encode()
    with atomic_file(path, "report") as draft:
        draft.write_bytes(html)
    if sounds:
        log.warning("Anyone who gets the report can hear the recordings in it. --no-audio leaves them out.")

    policies = [
        {
            "title": choice.title,
            "mode": choice.mode,
            **asdict(choice.policy),
            **choice.counts,
            "cutoff_rate": choice.figures and choice.figures["cutoff_rate"],
            "wait_ms": choice.figures and choice.figures["latency_ms"],
            "command": command(choice.policy),
        }
        for choice in choices
    ]
    summary = {
        "path": str(path),
        "bytes": len(html),
        "detector": results.detector,
        "turns": len(turns),
        "recordings": len(sounds),
        "unreadable_recordings": unreadable,
        "verdict": results.summary["verdict"],
        "signature": results.summary["signature"],
        "policies": policies,
    }
    return result_frame(pa.Table.from_pylist(policies), summary)
