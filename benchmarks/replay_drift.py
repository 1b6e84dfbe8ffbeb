"""How far whisper-fast's partials are from float32 faster-whisper's, beside int8 faster-whisper's.

    python benchmarks/replay_drift.py DATA OUT [--model openai/whisper-base] [--sets dictation orders]

Runs are kept in OUT, so it can be stopped and resumed.
"""

from pathlib import Path

import pandas as pd

import tracekit
from common import parser, speech_sets
from tracekit import defaults
from tracekit.cli.output import table

RUNS = {
    "float32": {"compute_type": "float32"},
    "int8": {"compute_type": "int8"},
    "fast": {"recognizer": "whisper-fast"},
}


def describe(name: str, parts: dict[str, list[pd.DataFrame]]) -> list[object]:
    totals = {kind: pd.concat([frame.drop(columns="id") for frame in frames]).sum() for kind, frames in parts.items()}
    int8, fast = (total.word_edits / total.words_a for total in totals.values())
    loops = [sum(frame.attrs["summary"]["b"]["looping_partials"] for frame in frames) for frames in parts.values()]
    return [name, totals["fast"].partials, f"{int8:.1%}", f"{fast:.1%}", f"{fast / int8:.2f}", *loops]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("out", type=Path)
    arguments.add_argument("--model", default=defaults.WHISPER)
    arguments.add_argument("--turns", type=int, default=40, help="for each set of short turns")
    arguments.add_argument("--sets", nargs="+", help="default: all")
    arguments.add_argument("--workers", type=int)
    options = arguments.parse_args()
    rows, everything = [], {"int8": [], "fast": []}
    for name, manifest in speech_sets(options.data, options.turns, options.out).items():
        if options.sets and name not in options.sets:
            continue
        runs = {kind: options.out / Path(options.model).name / name / kind for kind in RUNS}
        for kind, settings in RUNS.items():
            tracekit.replay(manifest, run=runs[kind], model=options.model, workers=options.workers, **settings)
        parts = {kind: [tracekit.compare(runs["float32"], runs[kind])] for kind in everything}
        rows.append(describe(name, parts))
        everything = {kind: everything[kind] + parts[kind] for kind in parts}
    columns = ("", "partials", "int8 error", "fast error", "ratio", "int8 loops", "fast loops")
    table(options.model, columns, [*rows, describe("all", everything)])


if __name__ == "__main__":
    main()
