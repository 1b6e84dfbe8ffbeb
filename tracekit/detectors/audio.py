"""Members that listen: tracekit's own head on a speech encoder, and Smart Turn."""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.log_mel import log_mel
from tracekit.detectors.member import StoredMember
from tracekit.detectors.moment import Moment
from tracekit.errors import missing_extra
from tracekit.models.speech_encoder import ENCODER_FILE, WINDOW_MS, SpeechEncoder
from tracekit.util.hub import damaged, read_config
from tracekit.util.log_odds import sigmoid
from tracekit.util.machine import on_all_cores
from tracekit.util.onnx_graphs import open_session
from tracekit.util.regression import LinearModel

ENCODER_FILES = (ENCODER_FILE, f"{ENCODER_FILE}.data")
HEAD_FILE = "head.json"
SMART_TURN_FILE = "smart-turn-v3.2-cpu.onnx"
SMART_TURN_WINDOW_MS = 8000


class AudioMember(StoredMember):
    """A model that listens to one moment at a time."""

    input = "audio"

    @cached_property
    def _listen(self) -> Callable[[Moment], float]:
        return self._load()

    def _load(self) -> Callable[[Moment], float]:
        raise NotImplementedError

    def predict(self, moments: Sequence[Moment]) -> list[float]:
        return on_all_cores(self._listen, moments)


class AudioHead(AudioMember):
    """A logistic regression on what a frozen speech encoder makes of the last 3 s before the silence."""

    kind, files = "audio-head", (*ENCODER_FILES, HEAD_FILE)

    def _load(self) -> Callable[[Moment], float]:
        encoder, stored = SpeechEncoder(self.folder), read_config(self.folder / HEAD_FILE)
        try:
            head = LinearModel(np.array(stored["weights"], np.float32).reshape(encoder.size), float(stored["bias"]))
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(self.folder / HEAD_FILE, error) from None
        return lambda moment: float(sigmoid(head.log_odds(encoder.features(moment.last_speech(WINDOW_MS)))))


class SmartTurn(AudioMember):
    """Smart Turn v3.2, asked 200 ms into each silence about the last 8 s, as Pipecat asks it."""

    kind, files, asked_after_ms = "smart-turn", (SMART_TURN_FILE,), 200

    def _load(self) -> Callable[[Moment], float]:
        try:
            session = open_session(self.folder / SMART_TURN_FILE, threads=1)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise damaged(self.folder / SMART_TURN_FILE, error) from error

        def listen(moment: Moment) -> float:
            samples = moment.recent_audio(SMART_TURN_WINDOW_MS)
            window = np.pad(samples, (SMART_TURN_WINDOW_MS * SAMPLES_PER_MS - len(samples), 0))
            standardised = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
            return session.run(None, {"input_features": log_mel(standardised)[None]})[0].item()

        return listen


def smart_turn_folder() -> Path:
    """Where Pipecat's wheel keeps the model. Pipecat itself is not imported."""
    if (package := find_spec("pipecat")) is None or not package.origin:
        raise missing_extra("smart-turn", "smart-turn")
    return Path(package.origin).parent / "audio" / "turn" / "smart_turn" / "data"
