"""Play a run's turns through real Pipecat and LiveKit with a Recorder, and compare the import with the original.

    python benchmarks/recorder_circle.py RUN OUTPUT

Turns that have a pause are played. The app ends turns with the framework's own silence timer, and answers each
aloud. OUTPUT gets a folder of calls and a run for each framework, on which the other commands work as usual.
"""

import asyncio
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import tracekit
from common import parser
from framework_calls import PLAYERS, Playback
from framework_parity import one_call
from simulated_time import on_loop_time, run_simulated
from tracekit import Endpointer, Recorder, Run, Trace
from tracekit.cli.output import table
from tracekit.live.recording.writer import WRITER

REPLY = "And what else?"
FINAL_MS = 350
GAP_MS = 3000  # Enough for the timer and the reply.


def record(
    framework: str, ending: Endpointer | int, calls: list[list[Trace]], recorder: Recorder, is_real_time: bool = False
) -> int:
    """Play each list of turns as one call. Returns how many turns the framework made of them."""
    made = 0
    if is_real_time:  # Imports must not stall the first call.
        asyncio.run(PLAYERS[framework](ending, Playback(np.zeros(1600, "<i2"), [])))
    for traces in calls:
        playback = replace(one_call(traces, FINAL_MS, GAP_MS)[0], reply=REPLY, recorder=recorder)
        call = PLAYERS[framework](ending, playback)
        if is_real_time:
            asyncio.run(call)
        else:
            run_simulated(on_loop_time(call))
        WRITER.flush(60)
        made += len(playback.turns)
    return made


def _figures(run: Path, timer_ms: int) -> list[str]:
    scored = tracekit.score("word-count", run=run, split="all", current=f"timer,timeout_ms={timer_ms}")
    return [str(scored.attrs["summary"]["current"][key]) for key in ("turns", "pauses", "cutoffs")]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("output", type=Path)
    arguments.add_argument("--calls", type=int, default=24, help="each has the turns of one speaker")
    arguments.add_argument("--turns-per-call", type=int, default=6)
    arguments.add_argument("--timer-ms", type=int, default=600)
    arguments.add_argument("--real-time", action="store_true", help="default: a simulated clock that skips all waits")
    arguments.add_argument("--frameworks", nargs="+", default=list(PLAYERS), choices=PLAYERS)
    options = arguments.parse_args()
    by_speaker = defaultdict(list)
    for trace in Run(options.run).traces():
        if trace.audio and trace.pauses:
            by_speaker[trace.speaker].append(trace)
    calls = [traces[: options.turns_per_call] for traces in by_speaker.values()][: options.calls]
    with Run(original := options.output / "original").writer("import", {}) as writer:
        writer.add(trace for traces in calls for trace in traces)
    rows = [["original", *_figures(original, options.timer_ms), "", ""]]
    for framework in options.frameworks:
        folder, run = options.output / f"{framework}-calls", options.output / framework
        made = record(framework, options.timer_ms, calls, Recorder(folder, audio=True), options.real_time)
        counts = tracekit.import_logs(folder, run=run).attrs["summary"]["recorded"]
        rows.append([framework, *_figures(run, options.timer_ms), str(made), str(counts["cut_off_by_app"])])
    columns = ("", "turns", "pauses", "cut off\nin score", "the app's\nturns", "cut off\nby the app")
    table(f"A {options.timer_ms} ms timer", columns, rows)


if __name__ == "__main__":
    main()
