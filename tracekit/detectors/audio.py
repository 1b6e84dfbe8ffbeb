"""Members that listen, and tracekit's own: a head on a speech encoder."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from tracekit.detectors.member import StoredMember
from tracekit.detectors.moment import Moment
from tracekit.models.speech_encoder import ENCODER_FILE, WINDOW_MS, SpeechEncoder
from tracekit.util.hub import damaged, read_config
from tracekit.util.log_odds import sigmoid
from tracekit.util.machine import on_all_cores
from tracekit.util.regression import LinearModel

ENCODER_FILES = (ENCODER_FILE, f"{ENCODER_FILE}.data")
HEAD_FILE = "head.json"


class AudioMember(StoredMember):
    """A model that listens to one moment at a time."""

    input = "audio"

    def window(self, moment: Moment) -> np.ndarray:
        """The samples that the model is given."""
        raise NotImplementedError

    def _load(self) -> Callable[[np.ndarray], float]:
        """Load the model, as a function from a window to a probability."""
        raise NotImplementedError

    @cached_property
    def _model(self) -> Callable[[np.ndarray], float]:
        return self._load()

    def predict(self, moments: Sequence[Moment]) -> list[float]:
        model = self._model  # Loaded before the threads start.
        return on_all_cores(lambda moment: model(self.window(moment)), moments)


class AudioHead(AudioMember):
    """A logistic regression on what a frozen speech encoder makes of the last 3 s before the silence."""

    kind, files = "audio-head", (*ENCODER_FILES, HEAD_FILE)

    def window(self, moment: Moment) -> np.ndarray:
        return moment.last_speech(WINDOW_MS)

    def _load(self) -> Callable[[np.ndarray], float]:
        encoder, stored = SpeechEncoder(self.folder), read_config(self.folder / HEAD_FILE)
        try:
            head = LinearModel(np.array(stored["weights"], np.float32).reshape(encoder.size), float(stored["bias"]))
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(self.folder / HEAD_FILE, error) from None
        return lambda window: float(sigmoid(head.log_odds(encoder.features(window))))
