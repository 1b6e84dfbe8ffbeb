"""Figures by language, speaker, length or any column of the corpus."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracekit.errors import TracekitError
from tracekit.scoring.results import to_json
from tracekit.scoring.scoreboard import Scoreboard
from tracekit.spoken import count_words, spoken_form
from tracekit.tables import plain_name
from tracekit.traces import Trace

MOST_SLICES = 2000
LENGTHS = {3: "1-3 words", 7: "4-7 words", 15: "8-15 words", 31: "16-31 words", float("inf"): "32+ words"}
FIELDS = ("language", "speaker", "dialogue", "corpus")


def slice_names(traces: Sequence[Trace], by: str) -> list[str]:
    if by == "length":
        lengths = (count_words(spoken_form(trace.final, trace.language)) for trace in traces)
        return [list(LENGTHS.values())[bisect_left(list(LENGTHS), length)] for length in lengths]
    columns = {plain_name(name): name for trace in traces for name in trace.extra}
    if by not in FIELDS and plain_name(by) not in columns:
        raise TracekitError(f"--by takes {', '.join(('length', *FIELDS, *columns.values()))}; not {by!r}.")
    names = [(getattr(t, by) if by in FIELDS else t.extra.get(columns[plain_name(by)])) or "unknown" for t in traces]
    if len(set(names)) > MOST_SLICES:
        raise TracekitError(f"--by {by} gives {len(set(names)):,} slices; the limit is {MOST_SLICES:,}.")
    return names


def slice_metrics(names: Sequence[str], board: Scoreboard) -> dict[str, Any]:
    """Each slice's figures as JSON. The policies stay those of the whole run."""
    values, index = np.unique(names, return_inverse=True)
    rank = {name: place for place, name in enumerate(LENGTHS.values())}
    tuned = {name: {b: each.at(b, out_of_fold=False) for b in board.budgets} for name, each in board.tuned.items()}

    def of_detector(name: str, turns: np.ndarray) -> dict[str, Any]:
        budgets = {budget: measured.metrics(turns) for budget, measured in tuned.get(name, {}).items()}
        return to_json(board.counted[name].on(turns)) | {"budgets": to_json(budgets) or None}

    return {
        str(values[number]): {
            "turns": int((board.turns & (index == number)).sum()),
            "detectors": {name: of_detector(name, index == number) for name in board.counted},
        }
        for number in sorted(np.unique(index[board.turns]), key=lambda number: rank.get(str(values[number]), 0))
    }
