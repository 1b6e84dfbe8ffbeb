"""Replay against a plain int8 faster-whisper loop, on all cores of a CPU.

    python benchmarks/replay_speed.py DATA [--model openai/whisper-base] [--exact]

The loop is timed on prefixes spread evenly over each set, as all of them would take it many times as long.
"""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from faster_whisper import WhisperModel

import tracekit
from common import command, parser, speech_sets, spread, timed
from tracekit import Trace, defaults
from tracekit.audio.decoding import SAMPLES_PER_MS, load_audio
from tracekit.cli.output import table
from tracekit.recognizers.base import ReplaySettings
from tracekit.recognizers.whisper.exact import ExactDecoder
from tracekit.recognizers.whisper.fast.decoder import FastDecoder
from tracekit.recognizers.whisper.fast.recognizer import fast_decoder
from tracekit.recognizers.whisper.model_files import ctranslate2_folder
from tracekit.util.machine import count_cores


@cache
def decoder_for(model: str) -> FastDecoder:
    return fast_decoder(ReplaySettings(model=model, device="cpu"))


def prefixes(trace: Trace) -> list[np.ndarray]:
    samples = np.pad(load_audio(trace.audio), (0, defaults.TAIL_MS * SAMPLES_PER_MS))
    return [samples[trace.stream_start_ms * SAMPLES_PER_MS : each.time_ms * SAMPLES_PER_MS] for each in trace.partials]


def fast_partials(settings: ReplaySettings, trace: Trace) -> None:
    decoder = decoder_for(settings.model)
    decoder.reset()
    for samples in prefixes(trace):
        decoder.decode(samples, trace.language)


class PlainLoop:
    def __init__(self, settings: ReplaySettings) -> None:
        folder = ctranslate2_folder(settings.model)
        self.model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=count_cores())
        self.options = ExactDecoder(folder, settings).options

    def seconds_per_partial(self, traces: list[Trace], most: int) -> float:
        every = [(samples, trace.language) for trace in traces for samples in prefixes(trace)]
        chosen = [every[index] for index in np.linspace(0, len(every) - 1, min(most, len(every))).astype(int)]

        def loop(jobs: list[tuple[np.ndarray, str]]) -> None:
            for samples, language in jobs:
                list(self.model.transcribe(samples, **self.options(len(samples), language))[0])

        loop(chosen[:1])
        return timed(partial(loop, chosen))[0] / len(chosen)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("--model", default=defaults.WHISPER)
    arguments.add_argument("--exact", action="store_true", help="time the exact recognizer too")
    arguments.add_argument("--prefixes", type=int, default=30, help="for the plain loop, per set")
    options = arguments.parse_args()
    settings = ReplaySettings(model=options.model, device="cpu")
    plain, rows = PlainLoop(settings), []
    fast_decoder(settings)  # Calibration happens once per model, and is not what is timed.

    def compare(name: str, traces: list[Trace], seconds: float, memory: str = "") -> None:
        count, loop = (
            sum(len(trace.partials) for trace in traces),
            plain.seconds_per_partial(traces, options.prefixes),
        )
        rows.append(
            (
                name,
                count,
                f"{loop * 1000:.0f}",
                f"{seconds / count * 1000:.1f}",
                f"{loop * count / seconds:.2f}",
                memory,
            )
        )

    def decode_all(pool: ProcessPoolExecutor, traces: list[Trace]) -> None:
        list(pool.map(partial(fast_partials, settings), traces))

    def replay(manifest: Path, recognizer: str) -> tuple[list[Trace], float, str]:
        run = manifest.with_name(f"{manifest.stem}-{recognizer}")
        cost = command(
            "replay", manifest, "--run", run, "--recognizer", recognizer, "--model", options.model, "--device", "cpu"
        )
        return tracekit.Run(run).traces(), cost.seconds, f"{cost.worker_megabytes:.0f} + {cost.megabytes:.0f}"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sets = speech_sets(options.data, 20, folder)
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the workers, as in replay.
        with ProcessPoolExecutor(
            count_cores(), multiprocessing.get_context("spawn"), decoder_for, (settings.model,)
        ) as pool:
            for title, manifest in sets.items():
                traces, *whole = replay(manifest, "whisper-fast")
                if title == "readers":
                    decode_all(pool, traces[: 2 * count_cores()])  # Until every worker has loaded.
                    compare("command, 20 readers", traces, *whole)
                compare(f"partials, {title}", traces, timed(partial(decode_all, pool, traces))[0])
        compare(
            "command, 200 readers",
            *replay(spread(options.data / "readers", 200, "en", folder / "many.jsonl"), "whisper-fast"),
        )
        if options.exact:
            compare("exact command, 20 readers", *replay(sets["readers"], "whisper"))
    table(options.model, ("", "partials", "loop ms", "our ms", "times as fast", "MB: worker + parent"), rows)


if __name__ == "__main__":
    main()
