"""What the tests of `replay` and `import` share: small corpora, quick recognizers and real processes."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

from tracekit import Run
from tracekit.audio.decoding import load_audio
from tracekit.traces import Clip

TESTS = Path(__file__).parent
SAMPLE_AUDIO = TESTS.parent / "corpora" / "audio"
LOUDNESS = "recognizers_for_tests:Loudness"
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))}
FAST = ("--recognizer", LOUDNESS)


def speech(number):
    """A turn of the sample corpus, whose text is model-written and whose voice is synthetic."""
    return load_audio(Clip(str(SAMPLE_AUDIO / f"turn-{number:02d}.opus")))


def quiet(seconds):
    return np.zeros(round(seconds * 16_000), np.float32)


def write(path, samples, rate=16_000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def make_corpus(folder, count=3, first=1):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(first, first + count):
        shutil.copy(SAMPLE_AUDIO / f"turn-{number:02d}.opus", folder)
    return folder


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def traces(run):
    return {trace.id: trace for trace in Run(run).traces()}


def command(*arguments):
    return [sys.executable, "-m", "tracekit", *map(str, arguments)]


def start(*arguments, **variables):
    """The real command, as the foreground job of a terminal of its own."""
    return subprocess.Popen(
        command(*arguments),
        env=os.environ | ENVIRONMENT | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_until(condition, process=None):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return value
