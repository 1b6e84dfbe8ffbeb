"""Every command on 10,000 and 100,000 turns, through the command line and the API.

    python benchmarks/scale.py RUN

The turns are RUN's, repeated under new ids and speakers with a word added, so that no text repeats. The
detector is a plug-in, or a tiny model under a combiner, so that what is timed is tracekit: the other
benchmarks time real models.
"""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from common import command, parser, python
from tracekit import Run, Trace
from tracekit.cli.output import table
from tracekit.traces import Partial

PLUGIN = """
def detect(moments):
    return [min(1, len(m.text) / 80 + m.raw_text.endswith(".") / 4) for m in moments]

detect.version = 1
"""
TINY = Path(__file__).resolve().parents[1] / "tests/formats/v1/detector"
STEPS = {
    "import": ("import events.jsonl --run {new}", "import_logs('events.jsonl', run='{new}')"),
    "label": ("label", "label()"),
    "score": ("score --detector mine:detect --no-cache", "score('mine:detect', cache=False)"),
    "score, cached": ("score --detector mine:detect", "score('mine:detect')"),
    "show": ("show", "show()"),
    "show ID": ("show t7", "show('t7')"),
    "compare": ("compare run cli", "compare('run', 'cli')"),
    "export --eot-bench": (
        "export --eot-bench p.parquet --detector mine:detect",
        "export_eot_bench('p.parquet', 'mine:detect')",
    ),
    "report": ("report", "report()"),
    "train": (
        f"train --inputs text --method probe --base {TINY}",
        f"train(inputs='text', method='probe', base='{TINY}')",
    ),
    "tune": ("tune --budget 0.1", "tune(budget=0.1)"),
    "score, trained, cached": ("score", "score()"),
}


def copies(traces: Sequence[Trace], count: int) -> Iterator[Trace]:
    for number, trace in enumerate(islice(cycle(traces), count)):
        copy = number // len(traces)
        partials = tuple(
            Partial(time_ms, f"w{copy} {text}", f"w{copy} {stable}") for time_ms, text, stable in trace.partials
        )
        # A copy starts a little later in its recording, or a trained detector would count it as seen.
        audio = trace.audio and trace.audio._replace(start_ms=trace.audio.start_ms + copy)
        yield replace(
            trace,
            id=f"t{number}",
            speaker=f"{trace.speaker}-{copy}",
            partials=partials,
            final=f"w{copy} {trace.final}",
            audio=audio,
            input_digest=None,
        )


def prepare(traces: Sequence[Trace], count: int) -> None:
    """Events for `import`, and for the other steps a run that also has the pauses."""
    Path("run").mkdir()
    Path("mine.py").write_text(PLUGIN)
    with Run("run").writer("copies", {}) as writer, open("events.jsonl", "w") as events:
        for trace in copies(traces, count):
            writer.add([trace])
            rows = [{"time_ms": each.time_ms, "text": each.text, "is_final": False} for each in trace.partials]
            rows.append(
                {
                    "time_ms": 60_000,
                    "text": trace.final,
                    "is_final": True,
                    "speech_end_ms": trace.speech_end_ms,
                    "speaker": trace.speaker,
                }
            )
            events.writelines(json.dumps({"id": trace.id, **row}) + "\n" for row in rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("--turns", type=int, nargs=2, default=(10_000, 100_000))
    options = arguments.parse_args()
    traces, costs = ([trace for trace in Run(options.run).traces() if trace.speech], {name: [] for name in STEPS})
    for count in options.turns:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            prepare(traces, count)
            for name, (words, call) in STEPS.items():
                if name.endswith("cached"):
                    command(*words.split())
                costs[name].append(
                    (
                        command(*words.format(new="cli").split()),
                        python("-c", f"import tracekit; tracekit.{call.format(new='api')}"),
                    )
                )
    rows = [
        (name, *(f"{cli.seconds:.1f} / {api.seconds:.1f}" for cli, api in (small, large)),
         f"{large[0].seconds / small[0].seconds:.1f}",
         *(f"{max(cost.megabytes for cost in size):.0f}" for size in (small, large)))
        for name, (small, large) in costs.items()
    ]  # fmt: skip
    sizes = [f"{count:,}" for count in options.turns]
    table("Seconds, as command / as function", ("", *sizes, "ratio", *(f"MB at {size}" for size in sizes)), rows)


if __name__ == "__main__":
    main()
