"""How many live streams one core serves in time.

    python benchmarks/live_streams.py RUN [DETECTOR]

Each stream plays the run's turns in real time, one straight after another, so its user is never idle. A turn is in
time if it ends at most 100 ms later, by the wall clock, than it does when every model answers at once.
"""

import itertools
import logging
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import psutil

from common import parser
from tracekit import Decision, Endpointer, Run, Trace
from tracekit.audio.decoding import SAMPLES_PER_MS, load_audio
from tracekit.cli.output import table

PIECE_MS, LATE_MS, STAGGER_MS = 20, 100, 3000
SILENCE = np.zeros(PIECE_MS * SAMPLES_PER_MS, np.float32)
IN_TIME_SHARE = 0.95


@dataclass
class Turn:
    trace: Trace
    samples: np.ndarray | None  # None to play it through `update`.
    ideal_ms: int = 0

    def steps(self, endpointer: Endpointer) -> Iterator[Decision]:
        """The decision after each piece."""
        endpointer.reset(self.trace.context)
        texts = {-(-each.time_ms // PIECE_MS) * PIECE_MS: each.text for each in self.trace.partials}
        for time_ms in itertools.count(PIECE_MS, PIECE_MS):
            if self.samples is None:
                speaking = any(start <= time_ms < end for start, end in self.trace.speech)
                yield endpointer.update(time_ms, texts.get(time_ms), speaking)
            else:
                piece = self.samples[(time_ms - PIECE_MS) * SAMPLES_PER_MS : time_ms * SAMPLES_PER_MS]
                yield endpointer.feed(piece if len(piece) == len(SILENCE) else SILENCE, texts.get(time_ms))


class Stream:
    """Plays random turns, a piece at each call of `play`, and notes how late each one ends."""

    def __init__(self, endpointer: Endpointer, turns: list[Turn], seed: int) -> None:
        self._endpointer, self._turns, self._rng = endpointer, turns, random.Random(seed)
        self.lateness_ms: list[float] = []
        self._begin(self._rng.randrange(0, STAGGER_MS, PIECE_MS))

    def _begin(self, time_ms: int) -> None:
        turn = self._rng.choice(self._turns)
        self._began_ms, self.due_ms, self._steps = time_ms, time_ms + turn.ideal_ms, turn.steps(self._endpointer)

    def play(self, time_ms: int, started: float) -> None:
        if time_ms > self._began_ms and next(self._steps).ended:
            self.lateness_ms.append((time.monotonic() - started) * 1000 - self.due_ms)
            self._begin(time_ms)


def serve(loaded: Endpointer, turns: list[Turn], count: int, seconds: float) -> tuple[np.ndarray, float]:
    """The lateness of each turn that was due, and the share of the core that was used."""
    streams = [Stream(loaded.fork(wait_ms=0), turns, seed) for seed in range(count)]
    started, cpu_s, time_ms = time.monotonic(), time.process_time(), 0
    while (elapsed_s := time.monotonic() - started) < seconds:
        time_ms += PIECE_MS
        time.sleep(max(0, time_ms / 1000 - elapsed_s))
        for stream in streams:
            stream.play(time_ms, started)
    overdue_ms = [late_ms for stream in streams if (late_ms := elapsed_s * 1000 - stream.due_ms) > LATE_MS]
    lateness_ms = [late_ms for stream in streams for late_ms in stream.lateness_ms]
    return np.array(lateness_ms + overdue_ms), (time.process_time() - cpu_s) / elapsed_s


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("detector", nargs="?")
    arguments.add_argument("--feed", type=int, nargs="*", default=[20, 35, 50, 65], help="streams with audio")
    arguments.add_argument("--update", type=int, nargs="*", default=[50, 100, 150, 200], help="streams without")
    arguments.add_argument("--seconds", type=float, default=12, help="for each number of streams")
    options = arguments.parse_args()
    logging.getLogger("tracekit").setLevel(logging.ERROR)
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:1])
    run = Run(options.run)
    loaded = Endpointer.load(options.detector or run.detector, wait_ms=60_000)
    traces = random.Random(0).sample([trace for trace in run.traces() if trace.speech and trace.audio], 20)
    for way_in, counts in (("feed", options.feed), ("update", options.update)):
        turns = [Turn(trace, load_audio(trace.audio) if way_in == "feed" else None) for trace in traces if counts]
        for turn in turns:
            turn.ideal_ms = PIECE_MS * next(n for n, decision in enumerate(turn.steps(loaded), 1) if decision.ended)
        rows, most = [], 0
        for count in counts:
            lateness_ms, busy = serve(loaded, turns, count, options.seconds)
            share = np.mean(lateness_ms <= LATE_MS)
            most = max(most, count * (share >= IN_TIME_SHARE))
            late = (f"{ms:.0f}" for ms in np.percentile(lateness_ms, [50, 95]))
            rows.append((str(count), str(len(lateness_ms)), f"{share:.0%}", *late, f"{busy:.0%}"))
        columns = ("streams", "turns", "in time", "late by,\nmedian ms", "late by,\n95% ms", "core used")
        table(f"Through {way_in}, on one core", columns, rows)
        print(f"Of these, the most streams with {IN_TIME_SHARE:.0%} of turns in time: {most}")


if __name__ == "__main__":
    main()
