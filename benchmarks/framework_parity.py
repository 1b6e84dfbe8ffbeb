"""Cut-offs and latency inside real Pipecat and LiveKit, against `score` on the same turns.

    python benchmarks/framework_parity.py RUN [DETECTOR]

Test turns that have a pause are played, several to a call. A scripted recognizer sends each trace's
partials as interims, and closes a segment `--final-ms` into each silence. `score` is given the same text. An adapter
hands on a turn only once its words are final, so `score` is also run with that time as the policy's shortest wait.

Time is simulated, so the result does not depend on the machine. On an idle one, `--real-time` adds its own delays.
"""

import asyncio
import gc
import math
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

import tracekit
from common import parser
from framework_calls import PLAYERS, Event, Playback
from simulated_time import run_simulated
from tracekit import Endpointer, Run, Trace
from tracekit.audio.decoding import SAMPLES_PER_MS, load_audio
from tracekit.cli.output import table
from tracekit.storage.splits import run_splits
from tracekit.text import join
from tracekit.traces import Partial

CLOSE_MS = 100


def recognizer_events(trace: Trace, final_ms: int) -> list[Event]:
    """The partials as segments. A final holds the newest partial's words, and nothing follows it until speech does."""
    silences = [*trace.gaps, (trace.speech_end_ms, math.inf)]
    closed = [(start + final_ms, end) for start, end in silences if end - start > final_ms]
    events, said, committed = [], [], 0
    for time_ms, text in sorted(
        [*((each.time_ms, each.text) for each in trace.partials), *((start, None) for start, _ in closed)],
        key=lambda arrival: arrival[0],
    ):
        if text is None:
            events.append(Event(time_ms, "final", " ".join(said[committed:])))
            committed = max(committed, len(said))
        elif not any(start <= time_ms < end for start, end in closed):
            said = text.split()
            events.append(Event(time_ms, "interim", " ".join(said[committed:])))
    return events


def as_sent(trace: Trace, final_ms: int) -> Trace:
    """The trace that an app would log from those events. It differs where a partial revised a closed segment."""
    finals, partials = "", []
    for time_ms, kind, text in recognizer_events(trace, final_ms):
        partials.append(Partial(time_ms, join(finals, text), finals))
        finals = partials[-1].text if kind == "final" else finals
    return replace(trace, partials=tuple(partials), final=finals)


def one_call(traces: list[Trace], final_ms: int, gap_ms: int) -> tuple[Playback, list[int]]:
    """The turns one after another with silence between them, and where each begins."""
    pieces, events, starts_ms = [], [], [0]
    for trace in traces:
        samples = np.pad(load_audio(trace.audio), (0, gap_ms * SAMPLES_PER_MS))
        pieces.append(samples[: (trace.speech_end_ms + gap_ms) * SAMPLES_PER_MS])
        events += [each._replace(time_ms=each.time_ms + starts_ms[-1]) for each in recognizer_events(trace, final_ms)]
        starts_ms.append(starts_ms[-1] + trace.speech_end_ms + gap_ms)
    pcm = (np.concatenate(pieces).clip(-1, 1) * 32767).astype("<i2")
    return Playback(pcm, events), starts_ms


async def played_ends(framework: str, endpointer: Endpointer, calls: list, final_ms: int, at_once: int) -> list[float]:
    """When the framework first ended each turn, or NaN if it never did."""
    free, gap_ms = asyncio.Semaphore(at_once), endpointer.detector.policy.timeout_ms + 600

    async def play(playback: Playback, starts_ms: list[int]) -> list[float]:
        async with free:
            await PLAYERS[framework](endpointer, playback)
        times_ms = [turn.time_ms for turn in playback.turns]
        return [
            next((time_ms - start for time_ms in times_ms if start <= time_ms < end), math.nan)
            for start, end in pairwise(starts_ms)
        ]

    prepared = [one_call(traces, final_ms, gap_ms) for traces in calls]
    await PLAYERS[framework](endpointer, Playback(np.zeros(1600, "<i2"), []))  # Imports must not stall a timed call.
    gc.freeze()
    return [end for ends in await asyncio.gather(*(play(*call) for call in prepared)) for end in ends]


def scored_ends(detector: Path, traces: list[Trace], mode: str, **options: object) -> np.ndarray:
    """When `score` ends each turn, or NaN for one that it sets aside."""
    with tempfile.TemporaryDirectory() as folder:
        with Run(folder).writer("import", {}) as writer:
            writer.add(traces)
        tracekit.score(str(detector), run=folder, split="all", **options)
        rows = pd.read_parquet(Path(folder) / "scores/turns.parquet")
    rows = rows[(rows.detector == str(detector)) & (rows["mode"] == mode)].set_index("id")
    return rows.time_ms.reindex([trace.id for trace in traces]).to_numpy(float)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("detector", nargs="?")
    arguments.add_argument("--turns", type=int, default=60)
    arguments.add_argument("--turns-per-call", type=int, default=5)
    arguments.add_argument("--calls-at-once", type=int, default=6)
    arguments.add_argument("--final-ms", type=int, default=350, help="how long after the speech a final comes")
    arguments.add_argument("--real-time", action="store_true")
    arguments.add_argument("--frameworks", nargs="+", default=list(PLAYERS), choices=PLAYERS)
    options = arguments.parse_args()
    run = Run(options.run)
    detector = Path(options.detector or run.detector)
    endpointer, every = Endpointer.load(detector), run.traces()
    side = run_splits(run, every).side
    paused = [trace for trace in every if trace.pauses and trace.audio and side[trace.id] == "test"]
    paused = paused[: options.turns * 5 // 4]  # Some to spare, since `score` sets some aside.
    sent = [as_sent(trace, options.final_ms) for trace in paused]
    policy = replace(endpointer.detector.policy, delay_ms=max(endpointer.detector.policy.delay_ms, options.final_ms))
    scored = np.array([scored_ends(detector, sent, "saved"), scored_ends(detector, sent, "gated", **policy.to_json())])
    counted = np.flatnonzero(~np.isnan(scored).any(axis=0))[: options.turns]
    traces, reference = [paused[index] for index in counted], scored[1, counted]
    ends = {"score": scored[0, counted], "score, waiting for the final": reference}
    calls = [traces[start : start + options.turns_per_call] for start in range(0, len(traces), options.turns_per_call)]
    for member in endpointer.detector.members:
        member.is_instant |= not options.real_time  # It then answers on the loop, and counts after its recorded time.
    for framework in options.frameworks:
        playing = played_ends(framework, endpointer, calls, options.final_ms, options.calls_at_once)
        ends[framework] = np.array(asyncio.run(playing) if options.real_time else run_simulated(playing))
    speech_end_ms = np.array([trace.speech_end_ms for trace in traces])
    is_whole = np.all([times_ms >= speech_end_ms for times_ms in ends.values()], axis=0)
    rows = [
        (
            name,
            str(np.sum(times_ms < speech_end_ms)),
            str(np.isnan(times_ms).sum()),
            f"{np.mean((times_ms - speech_end_ms)[is_whole]):.0f}",
            f"{np.nanmedian(times_ms - reference):+.0f}",
            str(np.sum(np.abs(times_ms - reference) <= CLOSE_MS)),
        )
        for name, times_ms in ends.items()
    ]
    columns = ("", "cut off", "never\nended", "mean\nlatency", "median\ndifference", f"within\n{CLOSE_MS} ms")
    table(f"{len(traces)} turns with {sum(len(trace.pauses) for trace in traces)} pauses", columns, rows)
    print(f"Latency, in ms, is of the {is_whole.sum()} turns that none cut off. Differences are from the second row.")


if __name__ == "__main__":
    main()
