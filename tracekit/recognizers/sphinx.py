"""PocketSphinx, which streams natively and has its English model in its wheel."""

from functools import partial
from importlib.util import find_spec

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE, to_pcm
from tracekit.errors import TracekitError, missing_extra
from tracekit.recognizers.base import Blueprint, ReplaySettings


class Sphinx:
    def __init__(self, settings: ReplaySettings, worker: int = 0, threads: int = 1) -> None:
        from pocketsphinx import Decoder

        self._decoder = Decoder(**{"samprate": SAMPLE_RATE, "loglevel": "FATAL", **settings.options})
        self._english_only = "hmm" not in settings.options
        self._speaking = False

    def reset(self, language: str | None) -> None:
        if self._english_only and language not in (None, "en"):
            raise TracekitError(
                f"PocketSphinx's model is English, not {language!r}. Give another with --option hmm=FOLDER."
            )
        if self._speaking:
            self._decoder.end_utt()
        self._decoder.reinit_feat()  # It would carry the last turn's cepstral mean and noise level over.
        self._decoder.start_utt()
        self._speaking = True

    def feed(self, samples: np.ndarray) -> str | None:
        if len(samples):
            self._decoder.process_raw(to_pcm(samples))
        hypothesis = self._decoder.hyp()
        return None if hypothesis is None else hypothesis.hypstr

    def finish(self) -> str:
        self._speaking = False
        self._decoder.end_utt()
        hypothesis = self._decoder.hyp()
        return "" if hypothesis is None else hypothesis.hypstr


def blueprint(settings: ReplaySettings) -> Blueprint:
    if not find_spec("pocketsphinx"):
        raise missing_extra("--recognizer pocketsphinx", "pocketsphinx")
    return Blueprint(
        build=partial(Sphinx, settings), identity={"options": settings.options}, libraries=("pocketsphinx",)
    )
