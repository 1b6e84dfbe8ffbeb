"""Smart Turn v3, the audio model in Pipecat's wheel."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE
from tracekit.defaults import DELAY_MS
from tracekit.detectors.base import Detector
from tracekit.detectors.moments import Sounds
from tracekit.errors import TracekitError, missing_extra
from tracekit.scoring.timeline import NO_ANSWER, Timeline, Track
from tracekit.storage.audio_keys import audio_keys
from tracekit.storage.probability_cache import ProbabilityCache, input_keys
from tracekit.util.files import digest
from tracekit.util.machine import count_cores
from tracekit.util.onnx_graphs import open_session

HEARS = 8 * SAMPLE_RATE


class SmartTurn(Detector):
    """Asked once per silence, 200 ms into it, as Pipecat does. The answer stands until speech resumes."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if find_spec("pipecat") is None:
            raise missing_extra("smart-turn", "smart-turn")
        self.fingerprint = digest("smart-turn", version("pipecat-ai"))

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from loguru import logger

        logger.disable("pipecat")  # It greets on import.
        from pipecat.audio.turn.smart_turn._whisper_features import compute_whisper_log_mel_features

        logger.enable("pipecat")
        model = files("pipecat.audio.turn.smart_turn.data") / "smart-turn-v3.2-cpu.onnx"
        return open_session(Path(str(model)), threads=1), compute_whisper_log_mel_features

    def listen(self, samples: np.ndarray) -> float:
        session, log_mel = self._parts
        features = log_mel(np.pad(samples[-HEARS:], (max(0, HEARS - len(samples)), 0)), do_normalize=True)
        return session.run(None, {"input_features": features[None]})[0].item()

    def track(self, timeline: Timeline, cache: ProbabilityCache) -> Track:
        if not timeline.knows_pauses.all():
            raise TracekitError("smart-turn needs every turn's audio and pauses. Import the logs with --corpus.")
        silences = timeline.silences.where(timeline.silences.length_ms >= DELAY_MS)
        asked_ms, sounds = silences.start_ms + DELAY_MS, Sounds()
        questions = [
            (timeline.traces[turn], time_ms) for turn, time_ms in zip(silences.turn, asked_ms.tolist(), strict=True)
        ]

        def compute(new: Sequence[int]) -> np.ndarray:
            self._parts  # noqa: B018  Loaded once, before the threads need it.
            with ThreadPoolExecutor(count_cores()) as threads:
                return self.checked(
                    list(threads.map(lambda index: self.listen(sounds.until(*questions[index])), new)), new
                )

        contents = audio_keys(timeline.traces, cache.folder)
        # A turn whose audio cannot be read has no key under which an answer was kept, so asking about it raises.
        keys = input_keys((contents[turn], ms) for turn, ms in zip(silences.turn, asked_ms.tolist(), strict=True))
        probability = cache.answers(self, keys, compute, 64)
        times = np.column_stack([asked_ms, silences.start_ms + silences.length_ms]).ravel()
        answers = np.column_stack([probability, np.full(len(probability), NO_ANSWER)]).ravel()
        kept = np.column_stack([np.ones(len(probability), bool), ~silences.is_end]).ravel()
        return Track(np.repeat(silences.turn, 2)[kept], times[kept], answers[kept])
