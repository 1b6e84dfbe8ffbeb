"""An Endpointer update with new text against an uncached transformers call, on one core, and its memory.

    python benchmarks/live_speed.py RUN [ONNX_DIR ...]

RUN has a trained detector. Updates whose text has not changed call no model, and are not counted. If the turns have
recordings, a second table gives the CPU time of one silence, and of `feed` for each second of audio.
"""

import time
from functools import partial
from itertools import cycle, islice

import numpy as np
import psutil
import torch

from common import parser, timed
from tracekit import Endpointer, Moment, Policy, Run, Trace
from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS, load_audio
from tracekit.cli.output import table
from tracekit.detectors.text import LanguageModel
from tracekit.text import normalize

PIECE_MS = 20
NEVER_ENDS = Policy.timer(60_000)  # So that every turn is fed to its end.


def new_texts(trace: Trace) -> list[tuple[int, str]]:
    texts = [normalize(each.text) for each in trace.partials]
    return [
        (each.time_ms, text)
        for each, text, last in zip(trace.partials, texts, ["", *texts], strict=False)
        if text and text != last
    ]


def update_seconds(endpointer: Endpointer, trace: Trace, most: int | None = None) -> list[float]:
    endpointer.reset(trace.context)
    return [timed(partial(endpointer.update, time_ms, text, True))[0] for time_ms, text in new_texts(trace)[:most]]


def silence_seconds(endpointer: Endpointer, trace: Trace, samples: np.ndarray) -> list[float]:
    """The CPU time that the audio models take for each silence of the turn."""

    def read(start_ms: int, end_ms: int) -> np.ndarray:
        return samples[start_ms * SAMPLES_PER_MS : end_ms * SAMPLES_PER_MS]

    speech, seconds = trace.speech or (), []
    for count, span in enumerate(speech, 1):
        started = time.process_time()
        for member in endpointer.detector.members_for("audio"):
            member.ask([Moment("", "", time_ms=span.end_ms + member.asked_after_ms, speech=speech[:count], _read=read)])
        seconds.append(time.process_time() - started)
    return seconds


def feed_seconds(endpointer: Endpointer, trace: Trace, samples: np.ndarray, has_text: bool) -> float:
    """The CPU time of feeding the whole recording, in all threads."""
    texts = {time_ms // PIECE_MS: text for time_ms, text in new_texts(trace) if has_text}
    endpointer.reset(trace.context)
    started, length = time.process_time(), PIECE_MS * SAMPLES_PER_MS
    for number, start in enumerate(range(0, len(samples), length), 1):
        endpointer.feed(samples[start : start + length], texts.get(number))
    return time.process_time() - started


def show_audio_costs(endpointers: dict[str, Endpointer], traces: list[Trace]) -> None:
    turns = [(trace, load_audio(trace.audio)) for trace in traces if trace.audio and trace.speech]
    if not turns:
        return
    audio_s, rows = sum(len(samples) for _, samples in turns) / SAMPLE_RATE, []
    for name, loaded in endpointers.items():
        endpointer = Endpointer(loaded.detector, NEVER_ENDS, wait_ms=60_000)
        silences = [seconds for turn in turns for seconds in silence_seconds(endpointer, *turn)]
        feeding = [sum(feed_seconds(endpointer, *turn, has_text) for turn in turns) for has_text in (False, True)]
        figures = [*np.percentile(silences, [50, 90]), *(seconds / audio_s for seconds in feeding)]
        rows.append((name, *(f"{seconds * 1000:.1f}" for seconds in figures)))
    columns = ("", "silence,\nmedian", "silence,\n90%", "feed per second,\nno text", "feed per second,\nwith text")
    table(f"CPU time in ms, on {audio_s:.0f} s of audio in {PIECE_MS} ms pieces", columns, rows)


def show_update_costs(model: LanguageModel, endpointers: dict[str, Endpointer], traces: list[Trace]) -> None:
    prompts = model.encode([Moment(text, text) for trace in traces for _, text in new_texts(trace)])
    network = model.torch_network().model
    with torch.inference_mode():
        seconds = {"transformers": [timed(partial(network, torch.tensor([prompt])))[0] for prompt in prompts]}
    seconds |= {
        name: [s for trace in traces for s in update_seconds(each, trace)] for name, each in endpointers.items()
    }
    plain = np.median(seconds["transformers"])
    rows = [
        (name, *(f"{ms:.1f}" for ms in np.percentile(s, [50, 90]) * 1000), f"{plain / np.median(s):.1f}")
        for name, s in seconds.items()
    ]
    table(f"{len(prompts)} updates", ("", "median ms", "90% ms", "times as fast"), rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("exports", nargs="*")
    arguments.add_argument("--turns", type=int, default=30)
    arguments.add_argument("--memory-turns", type=int, default=0, help="also run that many turns through the last one")
    options = arguments.parse_args()
    torch.set_num_threads(1)
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:1])
    every = Run(options.run).traces()
    traces = every[:: max(1, len(every) // options.turns)][: options.turns]
    paths = Run(options.run).detector, *options.exports
    endpointers = {str(path): Endpointer.load(path, wait_ms=60_000) for path in paths}
    if isinstance(model := next(iter(endpointers.values())).detector.members[0], LanguageModel):
        show_update_costs(model, endpointers, traces)
    show_audio_costs(endpointers, traces)
    for count, trace in enumerate(islice(cycle(every), options.memory_turns), 1):
        update_seconds(list(endpointers.values())[-1], trace, most=2)
        if count in (options.memory_turns // 10, options.memory_turns):
            print(f"after {count} turns: {psutil.Process().memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
