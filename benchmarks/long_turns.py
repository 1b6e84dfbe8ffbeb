"""`label` and `show` on very long turns, and on turns with much context: CPU seconds and peak memory.

    python benchmarks/long_turns.py

The turns are made of the packaged sentences. A long one lasts 25 minutes and has 5,000 partials. Its final revises
one word in 30, and each partial mishears its newest word, so that no partial is simply a prefix of the final.
"""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import command, parser, python
from tracekit import Message, Run, Trace
from tracekit.cli.output import table
from tracekit.traces import Partial, Span
from tracekit.util.files import sample_folder

SENTENCES = (sample_folder() / "sentences.txt").read_text(encoding="utf-8").splitlines()
STEP_MS = 300
WORDS_PER_PARTIAL = 0.75
MESSAGE_CHARS = 1000


def turn(number: int, partials: int, context_chars: int) -> Trace:
    rng = random.Random(number)
    length = round(partials * WORDS_PER_PARTIAL)
    final = " ".join(rng.choices(SENTENCES, k=length)).split()[:length]
    heard = [rng.choice(final) if rng.random() < 1 / 30 else word for word in final]
    emitted = []
    for step in range(1, partials + 1):
        stable = " ".join(heard[: max(0, round(step * WORDS_PER_PARTIAL) - 1)])
        emitted.append(Partial(step * STEP_MS, f"{stable} {rng.choice(final)}", stable))
    context = tuple(
        Message(("user", "assistant")[index % 2], " ".join(rng.choices(SENTENCES, k=60))[:MESSAGE_CHARS])
        for index in range(context_chars // MESSAGE_CHARS)
    )
    speech = (Span(0, partials * STEP_MS),)
    return Trace(f"t{number}", tuple(emitted), " ".join(final), speech, language="en", context=context)


def measure(name: str, folder: Path, turns: int, partials: int, context_chars: int) -> Iterator[tuple[str, ...]]:
    """Write a run of such turns, and give a row of the table for each step on it."""
    folder.mkdir()
    with Run(folder).writer("scripted", {}) as writer:
        writer.add(turn(number, partials, context_chars) for number in range(turns))
    size = f"{Run(folder).table().nbytes / 1e6:.0f}"
    for step, cost in (
        ("label", command("label", "--run", folder)),
        ("tracekit.label()", python("-c", f"import tracekit; tracekit.label(run={str(folder)!r})")),
        ("show", command("show", "--run", folder)),
        ("show ID", command("show", "t0", "--run", folder)),
    ):
        yield name, step, size, f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:.0f}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--long-turns", type=int, nargs="*", default=(1, 3))
    arguments.add_argument("--context-mb", type=int, nargs="*", default=(180,))
    options = arguments.parse_args()
    rows: list[tuple[str, ...]] = []
    with tempfile.TemporaryDirectory() as folder:
        for count in options.long_turns:
            rows += measure(f"{count} x 25 minutes", Path(folder, f"long-{count}"), count, 5000, 0)
        for megabytes in options.context_mb:
            turns = megabytes * 1_000_000 // 90_000
            rows += measure(f"{turns} x 90 kB of context", Path(folder, f"context-{megabytes}"), turns, 12, 90_000)
    table("Long turns", ("turns", "step", "MB of traces", "CPU seconds", "peak MB"), rows, text_columns=2)


if __name__ == "__main__":
    main()
