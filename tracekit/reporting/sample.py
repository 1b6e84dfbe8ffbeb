"""Recognise the packaged sample, whose speech is synthetic, so that no report passes it off as real."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from tracekit.traces import Trace
from tracekit.util.files import sample_folder


def is_packaged_sample(traces: Sequence[Trace]) -> bool:
    """Whether most of the turns are the sample's. A copy of it is known by its file names together with their text."""
    folder = sample_folder()
    rows = map(json.loads, (folder / "metadata.jsonl").read_text(encoding="utf-8").splitlines())
    known = {(Path(row["file_name"]).name, row["text"]) for row in rows}
    inside = f"{folder}{os.sep}"
    recordings = ((trace.audio.path, trace.reference) for trace in traces if trace.audio)
    found = sum(path.startswith(inside) or (os.path.basename(path), text) in known for path, text in recordings)
    return 2 * found > len(traces)
