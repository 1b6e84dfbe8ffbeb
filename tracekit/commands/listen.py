"""The `listen` command: audio through a recognizer and the Endpointer, as in an app."""

import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np

from tracekit import defaults
from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS, mix, read_blocks
from tracekit.audio.resampling import LiveResampler
from tracekit.errors import TracekitError, require_range
from tracekit.languages import language_code
from tracekit.live.audio_stream import to_float
from tracekit.live.endpointer import Endpointer
from tracekit.live.turn_state import Decision
from tracekit.live.wait_budget import LONGEST_WAIT_MS
from tracekit.recognizers.base import ReplaySettings
from tracekit.recognizers.local_agreement import LocalAgreement
from tracekit.recognizers.registry import find_recognizer
from tracekit.storage.run import Run
from tracekit.traces import Clip
from tracekit.util.files import PathLike
from tracekit.util.progress import log

FRAME_MS = 20
FRAME = FRAME_MS * SAMPLES_PER_MS
# A detector's folder may name only these. Any other is a program or a service, which its user must ask for.
BUILT_IN = ("whisper", "whisper-fast", "pocketsphinx")
CARRIED_SETTINGS = ("model", "final_model", "language", "step_ms", "vad", "beam_size", "prompt")


@dataclass(frozen=True, slots=True)
class Heard:
    time_ms: int  # From the start of the sound.
    text: str
    speaking: bool
    decision: Decision


def _pcm_blocks(rate: int) -> Iterator[np.ndarray]:
    resampler = LiveResampler(rate)
    while pcm := sys.stdin.buffer.read(2 * (rate * FRAME_MS // 1000)):
        yield resampler.resample(to_float(pcm[: len(pcm) // 2 * 2]))  # A stream may be cut in the middle of a sample.


def _file_blocks(path: PathLike) -> Iterator[np.ndarray]:
    second: list[np.ndarray] = []  # How to mix the channels cannot be told from a few milliseconds.
    for block in read_blocks(Clip(str(path))):
        second.append(block)
        if sum(map(len, second)) >= SAMPLE_RATE:
            yield mix(np.concatenate(second))
            second = []
    if second:
        yield mix(np.concatenate(second))


def _frames(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    rest = np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        while len(rest) >= FRAME:
            yield rest[:FRAME]
            rest = rest[FRAME:]


def _settings(trained_on: dict[str, Any], given: dict[str, Any]) -> ReplaySettings:
    """The recognizer that the detector was trained on, unless another is given."""
    name = given["recognizer"] or trained_on.get("name", "import")
    if name == "import":
        name, trained_on = "whisper-fast", {}
        log.warning("This detector was trained on no recognizer that can run here, so %s listens.", name)
    elif name not in BUILT_IN and not given["recognizer"]:
        raise TracekitError(f"This detector was trained on {name!r}. To run that, or another, give --recognizer.")
    carried = {key: trained_on[key] for key in CARRIED_SETTINGS if key in trained_on and trained_on["name"] == name}
    return ReplaySettings(**carried | {key: value for key, value in given.items() if value} | {"recognizer": name})


def listen(
    audio: PathLike,
    detector: PathLike | None = None,
    *,
    run: PathLike = defaults.RUN,
    recognizer: str | None = None,
    model: str | None = None,
    language: str | None = None,
    options: Mapping[str, Any] | None = None,
    rate: int = SAMPLE_RATE,
    realtime: bool = True,
) -> Iterator[Heard]:
    """Run a recognizer and the Endpointer on audio, and yield what is known after each 20 ms, turn after turn.

    Args:
        audio: A recording, or "-" for mono 16-bit PCM on standard input.
        detector: A detector's folder. The default is the run's own.
        run: The run folder.
        recognizer: As for `replay`, as are the next three. The default is the one that the detector was trained on.
        model: The Whisper model.
        language: A language code or name.
        options: The recognizer's own options.
        rate: The sample rate of standard input.
        realtime: Whether a recording is taken at its own pace.
    """
    require_range("--rate", rate, 4000, 384_000)
    if detector is None and not Run(run).detector.exists():
        raise TracekitError(f"{run} has no detector yet. Run `tracekit train` first.")
    endpointer = Endpointer.load(detector or Run(run).detector, wait_ms=LONGEST_WAIT_MS)
    loaded = endpointer.detector
    settings = _settings(
        dict(loaded.recognizer or {}),
        {"recognizer": recognizer, "model": model, "language": language_code(language), "options": options},
    )
    spec = find_recognizer(settings)
    if spec.service:
        raise TracekitError(
            f"{settings.recognizer} is a hosted service, which listen does not use. Choose another --recognizer."
        )
    stream = spec.build(0, 1)
    blocks = _pcm_blocks(rate) if audio == "-" else _file_blocks(audio)
    longest_ms = max(
        policy.timeout_ms for mode in loaded.modes.values() for policy in (mode.policy, *mode.by_language.values())
    )
    afterwards = repeat(np.zeros(FRAME, np.float32), (longest_ms + 500) // FRAME_MS)
    frames, started = enumerate(chain(_frames(blocks), afterwards), 1), time.monotonic()
    while True:
        stream.reset(settings.language)
        endpointer.reset(language=settings.language)
        agreement, text, unfed = LocalAgreement(), "", []
        for count, frame in frames:
            if realtime and audio != "-":
                time.sleep(max(0, started + count * FRAME_MS / 1000 - time.monotonic()))
            unfed.append(frame)
            if len(unfed) * FRAME_MS >= settings.step_ms:
                if (emitted := stream.feed(np.concatenate(unfed))) is not None:
                    text = emitted if loaded.view == "text" else agreement.after(stream, emitted)
                unfed = []
            decision = endpointer.feed(frame, text)
            yield Heard(count * FRAME_MS, text, endpointer.speaking, decision)
            if decision.ended:
                break
        else:
            return
