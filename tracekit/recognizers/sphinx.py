"""PocketSphinx, which streams natively and has its English model in its wheel."""

from functools import partial
from importlib.util import find_spec

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, to_pcm
from tracekit.errors import TracekitError, missing_extra
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings


class SphinxRecognizer:
    def __init__(self, settings: ReplaySettings, worker: int = 0, threads: int = 1) -> None:
        from pocketsphinx import Decoder

        self._decoder = Decoder(**{"samprate": SAMPLE_RATE, "loglevel": "FATAL", **settings.options})
        self._english_only = "hmm" not in settings.options
        self._in_turn = False

    def reset(self, language: str | None) -> None:
        if self._english_only and language not in (None, "en"):
            raise TracekitError(
                f"PocketSphinx's model is English, not {language!r}. Give another with --option hmm=FOLDER."
            )
        if self._in_turn:
            self._decoder.end_utt()
        self._decoder.reinit_feat()  # Otherwise the last turn's cepstral mean and noise level carry over.
        self._decoder.start_utt()
        self._in_turn = True

    def feed(self, samples: np.ndarray) -> str | None:
        if len(samples):
            self._decoder.process_raw(to_pcm(samples))
        hypothesis = self._decoder.hyp()
        return None if hypothesis is None else hypothesis.hypstr

    def finish(self) -> str:
        self._in_turn = False
        self._decoder.end_utt()
        hypothesis = self._decoder.hyp()
        return "" if hypothesis is None else hypothesis.hypstr


def make_spec(settings: ReplaySettings) -> RecognizerSpec:
    if not find_spec("pocketsphinx"):
        raise missing_extra("--recognizer pocketsphinx", "pocketsphinx")
    return RecognizerSpec(
        build=partial(SphinxRecognizer, settings), identity={"options": settings.options}, libraries=("pocketsphinx",)
    )
