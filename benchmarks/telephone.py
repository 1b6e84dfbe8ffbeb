"""Write a run's recordings again as a telephone would carry them: at 8 kHz, with white noise 20 dB below the signal.

    python benchmarks/telephone.py RUN FOLDER

Replay FOLDER into a run of its own, and give that to `latency.py --also`.
"""

import json
from pathlib import Path

import numpy as np
import soundfile
import soxr

from common import parser
from tracekit import Run
from tracekit.audio.decoding import SAMPLE_RATE, load_audio

RATE = 8000
NOISE_GAIN = 0.1


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("folder", type=Path)
    options, random, rows = arguments.parse_args(), np.random.default_rng(0), []
    options.folder.mkdir(parents=True)
    for number, trace in enumerate(Run(options.run).traces()):
        narrow = soxr.resample(load_audio(trace.audio), SAMPLE_RATE, RATE)
        noise = random.normal(0, NOISE_GAIN * np.sqrt(np.mean(narrow**2)), len(narrow))
        soundfile.write(options.folder / f"{number}.wav", np.clip(narrow + noise, -1, 1), RATE)
        rows.append({"file_name": f"{number}.wav", "speaker": trace.speaker, "language": trace.language})
    (options.folder / "metadata.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    main()
