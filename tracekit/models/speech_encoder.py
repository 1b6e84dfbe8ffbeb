"""Whisper's frozen encoder on the last seconds before a silence, as one vector. It runs under ONNX Runtime."""

from pathlib import Path

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.log_mel import log_mel
from tracekit.util.hub import damaged
from tracekit.util.onnx_graphs import open_session

ENCODER_FILE = "encoder.onnx"
WINDOW_MS = 3000


class SpeechEncoder:
    """Reads the `encoder.onnx` in `folder`. One call uses one core, and several threads may call at once."""

    def __init__(self, folder: Path) -> None:
        try:
            self._session = open_session(folder / ENCODER_FILE, threads=1)
            self._bands = int(self._session.get_inputs()[0].shape[0])
            self.size = int(self._session.get_outputs()[0].shape[0])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise damaged(folder / ENCODER_FILE, error) from error

    def features(self, samples: np.ndarray) -> np.ndarray:
        """The vector for up to `WINDOW_MS` of 16 kHz audio. Shorter audio is padded on the left."""
        window = np.pad(samples, (WINDOW_MS * SAMPLES_PER_MS - len(samples), 0))
        return self._session.run(None, {"log_mel": log_mel(window, self._bands)})[0]
