"""What the benchmarks share: speech to run on, and a clock around a command."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import soundfile

from tracekit.audio.decoding import SAMPLE_RATE, load_audio
from tracekit.corpus.reading import read_corpus
from tracekit.traces import Clip


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # The peak of the process itself,
    worker_megabytes: float  # and of its largest child.
    cpu_seconds: float


def parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def _cpu_seconds_of_children() -> float:
    return os.times().children_user + os.times().children_system


def python(*arguments: object) -> Cost:
    started, cpu_before, own, worker = time.perf_counter(), _cpu_seconds_of_children(), 0, 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            own = max(own, process.memory_info().rss)
            worker = max([worker, *(child.memory_info().rss for child in process.children())])
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return Cost(time.perf_counter() - started, own / 1e6, worker / 1e6, _cpu_seconds_of_children() - cpu_before)


def command(*arguments: object) -> Cost:
    return python("-m", "tracekit", *arguments)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def spread(corpora: list[tuple[Path, str]], turns: int, manifest: Path) -> Path:
    """Write a manifest of that many turns, from all over the corpora. Each corpus comes with its language."""
    found = [(turn, language) for corpus, language in corpora for turn in read_corpus(corpus)]
    rows = [
        {"id": turn.id, "file_name": turn.audio.path, "language": language, "text": turn.reference}
        for turn, language in found[:: max(1, len(found) // turns)][:turns]
    ]
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return manifest


def speech_sets(data: Path, turns: int, folder: Path) -> dict[str, Path]:
    """Manifests of speech that whisper-fast was neither tuned nor calibrated on. The dictation is six full windows."""
    (clips := folder / "dictation").mkdir(parents=True, exist_ok=True)
    for start_s in range(30, 240, 35):
        clip = Clip(str(data / "long/dictation.mp3"), start_s * 1000, (start_s + 28) * 1000)
        soundfile.write(clips / f"{start_s}.wav", load_audio(clip), SAMPLE_RATE)
    common_voice = data / "layouts/commonvoice"
    corpora = {
        "dictation": [(clips, "en")],
        "readers": [(data / "readers", "en")],
        "orders": [(data / "orders", "en")],
        "russian-chinese": [(common_voice / "ru", "ru"), (common_voice / "zh-CN", "zh")],
    }
    return {name: spread(sources, turns, folder / f"{name}.jsonl") for name, sources in corpora.items()}
