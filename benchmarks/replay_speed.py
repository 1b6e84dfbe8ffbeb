"""Replay against a plain int8 faster-whisper loop, on all cores of a CPU.

    python benchmarks/replay_speed.py DATA [--model openai/whisper-base] [--rows dictation recording short]

    dictation   whisper-fast's partials alone, on six windows of 28 s
    recording   the whole command on one recording of 4.4 minutes
    short       the whole command on 200 short turns
    sets        whisper-fast's partials alone, on each set of short turns
    exact       the whole command with the exact recognizer, on 20 short turns

The loop is timed on prefixes spread evenly over each row's partials, as all of them would take it many times as long.
It gets the same windows as we do, and makes no finals.
"""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from faster_whisper import WhisperModel

from common import command, parser, speech_sets, spread, timed
from tracekit import defaults
from tracekit.audio.decoding import SAMPLES_PER_MS, load_audio
from tracekit.audio.vad import find_speech
from tracekit.cli.output import table
from tracekit.corpus.reading import read_corpus
from tracekit.recognizers.base import ReplaySettings
from tracekit.recognizers.whisper.exact import ExactDecoder
from tracekit.recognizers.whisper.fast.decoder import FastDecoder
from tracekit.recognizers.whisper.fast.recognizer import fast_decoder
from tracekit.recognizers.whisper.model_files import ctranslate2_folder
from tracekit.recognizers.whisper.sections import Section, cut_sections
from tracekit.recognizers.whisper.window import Window
from tracekit.replaying.local_machine import worker_environment
from tracekit.util.machine import count_cores

ROWS = ("dictation", "recording", "short", "sets", "exact")


@cache
def decoder_for(model: str) -> FastDecoder:
    return fast_decoder(ReplaySettings(model=model, device="cpu"))


def sections_of(corpus: Path) -> list[Section]:
    """The windows of each turn, with the prefixes that replay's default settings decode."""
    sections, step = [], defaults.STEP_MS * SAMPLES_PER_MS
    for turn in read_corpus(corpus):
        if speech := find_speech(samples := load_audio(turn.audio)):
            samples = np.pad(samples, (0, defaults.TAIL_MS * SAMPLES_PER_MS))
            ends = range(step, (speech[-1].end_ms + defaults.TAIL_MS) * SAMPLES_PER_MS + 1, step)
            sections += cut_sections(
                Window(vad=True), (samples[end - step : end] for end in ends), turn.language or "en"
            )
    return sections


def prefixes(sections: list[Section]) -> list[tuple[np.ndarray, str]]:
    return [(each.samples[:length], each.language) for each in sections for length in each.lengths if length]


def fast_partials(model: str, section: Section) -> None:
    decoder = decoder_for(model)
    decoder.reset()
    for samples, language in prefixes([section]):
        decoder.decode(samples, language)


class Race:
    """Times one model in both ways. Each method returns a row of the table."""

    def __init__(self, model: str, sampled: int, folder: Path) -> None:
        settings, files = ReplaySettings(model=model, device="cpu"), ctranslate2_folder(model)
        self.model, self.sampled, self.folder = model, sampled, folder
        self.plain = WhisperModel(str(files), "cpu", compute_type="int8", cpu_threads=count_cores())
        self.options = ExactDecoder(files, settings).options
        fast_decoder(settings)  # Calibration and export happen once per model, and are not what is timed.

    def plain_loop(self, jobs: list[tuple[np.ndarray, str]]) -> None:
        for samples, language in jobs:
            list(self.plain.transcribe(samples, **self.options(len(samples), language))[0])

    def row(self, name: str, sections: list[Section], seconds: float, memory: str = "") -> tuple[object, ...]:
        every = sorted(prefixes(sections), key=lambda job: len(job[0]))
        # The middles of equal shares, so that neither empty nor full windows are favoured.
        chosen = [every[int((share + 0.5) * len(every) / self.sampled)] for share in range(self.sampled)]
        self.plain_loop(chosen[:1])
        loop_ms, our_ms = 1000 * timed(partial(self.plain_loop, chosen))[0] / len(chosen), 1000 * seconds / len(every)
        return name, len(every), f"{loop_ms:.0f}", f"{our_ms:.1f}", f"{loop_ms / our_ms:.1f}", memory

    def partials(self, name: str, corpus: Path) -> tuple[object, ...]:
        sections, work, before = sections_of(corpus), partial(fast_partials, self.model), os.environ.copy()
        os.environ.update(worker_environment(threads=1))
        with ProcessPoolExecutor(
            count_cores(), multiprocessing.get_context("spawn"), decoder_for, (self.model,)
        ) as pool:
            warm_up = sections[0]._replace(lengths=sections[0].lengths[:20])
            list(pool.map(work, [warm_up] * 2 * count_cores()))  # Until every worker has loaded.
            seconds = timed(lambda: list(pool.map(work, sections)))[0]
        os.environ.clear()
        os.environ.update(before)
        return self.row(f"partials, {name}", sections, seconds)

    def whole_command(self, name: str, corpus: Path, recognizer: str = "whisper-fast") -> tuple[object, ...]:
        flags = ("--recognizer", recognizer, "--model", self.model, "--device", "cpu", "--language", "en")
        cost = command("replay", corpus, "--run", self.folder / name, "--one-turn", *flags)
        memory = f"{cost.worker_megabytes:.0f} + {cost.megabytes:.0f}"
        return self.row(f"command, {name}", sections_of(corpus), cost.seconds, memory)


def measure(race: Race, data: Path, wanted: list[str]) -> Iterator[tuple[object, ...]]:
    sets, readers = speech_sets(data, 40, race.folder), [(data / "readers", "en")]
    for name, manifest in sets.items():
        if ("dictation" if name == "dictation" else "sets") in wanted:
            yield race.partials(name, manifest)
    if "recording" in wanted:
        yield race.whole_command("one recording", data / "long/dictation.mp3")
    if "short" in wanted:
        yield race.whole_command("200 readers", spread(readers, 200, race.folder / "many.jsonl"))
    if "exact" in wanted:
        yield race.whole_command("exact, 20 readers", spread(readers, 20, race.folder / "few.jsonl"), "whisper")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("--model", default=defaults.WHISPER)
    arguments.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS[:3])
    arguments.add_argument("--prefixes", type=int, default=24, help="for the plain loop, per row")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = list(measure(Race(options.model, options.prefixes, Path(folder)), options.data, options.rows))
    table(options.model, ("", "partials", "loop ms", "our ms", "times as fast", "MB: worker + parent"), rows)
    print(f"The loop was timed on {options.prefixes} prefixes of each row, spread evenly from shortest to longest.")


if __name__ == "__main__":
    main()
