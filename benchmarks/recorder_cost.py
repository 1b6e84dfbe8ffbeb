"""The CPU time that recording takes, on the app's thread and in all. The calls run in real time.

python benchmarks/recorder_cost.py
"""

import tempfile
import time

import soxr

from common import parser
from tracekit import Recorder
from tracekit.audio.decoding import SAMPLE_RATE, load_audio, to_pcm
from tracekit.traces import Clip
from tracekit.util.files import sample_folder

PIECES_PER_S = 50


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--calls", type=int, default=10)
    arguments.add_argument("--rate", type=int, default=24_000)
    options = arguments.parse_args()
    samples = soxr.resample(load_audio(Clip(str(sample_folder() / "calibration.opus"))), SAMPLE_RATE, options.rate)
    step = options.rate // PIECES_PER_S
    pieces = [to_pcm(samples[start : start + step]) for start in range(0, len(samples), step)][: 20 * PIECES_PER_S]
    with tempfile.TemporaryDirectory() as folder:
        recorder = Recorder(folder, audio=True)
        with recorder.call() as first:  # Loads the voice detector.
            first.feed(samples[: options.rate], sample_rate=options.rate)
        first.flush(60)
        calls = [recorder.call() for _ in range(options.calls)]
        began_s, process_s, thread_s = time.monotonic(), time.process_time(), time.thread_time()
        for number, piece in enumerate(pieces, 1):
            time.sleep(max(0, began_s + number / PIECES_PER_S - time.monotonic()))
            for call in calls:
                call.feed(piece, sample_rate=options.rate)
        if not all(call.flush(60) for call in calls):
            raise SystemExit("Some calls were not recorded whole.")
        count = len(pieces) * len(calls)
        print(
            f"{(time.thread_time() - thread_s) / count * 1e6:.0f} microseconds of the app's thread for 20 ms of sound"
        )
        print(f"{(time.process_time() - process_s) / count * PIECES_PER_S:.2%} of a core for each call")
        for call in calls:
            call.close()


if __name__ == "__main__":
    main()
