"""The exact recognizer: each partial is what faster-whisper's `transcribe` returns for the audio so far."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.errors import TracekitError, one_line
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.recognizers.gpus import count_gpus, warn_of_unused_gpu
from tracekit.recognizers.whisper.model_files import ctranslate2_folder, source_folder, whisper_language
from tracekit.recognizers.whisper.streaming import Decoded, WhisperStream, token_cap
from tracekit.recognizers.whisper.window import WINDOW_MS
from tracekit.util.hub import model_digest

CONTEXT_TOKENS = 448
START_TOKENS = 4  # Start of transcript, language, task, no timestamps.
WORKERS_PER_GPU = 2


class ExactDecoder:
    """Transcribes with faster-whisper. It decodes the exact recognizer's partials, and the finals of both."""

    def __init__(self, folder: Path, settings: ReplaySettings, worker: int = 0, threads: int = 1) -> None:
        from faster_whisper import WhisperModel

        gpus = count_gpus(settings.device)
        try:
            self.model = WhisperModel(
                str(folder),
                device="cuda" if gpus else "cpu",
                device_index=worker % gpus if gpus else 0,
                compute_type=compute_type(settings),
                cpu_threads=threads,
            )
        except (RuntimeError, ValueError) as error:
            raise TracekitError(f"faster-whisper cannot load {folder} ({one_line(error)}).") from error
        self.settings = settings
        self._start_tokens = START_TOKENS if self.model.model.is_multilingual else START_TOKENS - 2
        if settings.prompt:
            prompt = self.model.hf_tokenizer.encode(f" {settings.prompt.strip()}", add_special_tokens=False)
            self._start_tokens += 1 + min(len(prompt.ids), CONTEXT_TOKENS // 2 - 1)
        self.reset()

    def reset(self) -> None:
        self._last: tuple[np.ndarray, str, Decoded] | None = None

    def options(self, samples: int, language: str) -> dict[str, Any]:
        """The arguments of `transcribe` for a prefix of that many samples."""
        # CTranslate2 generates at most half of its maximum length, and that length includes the prompt.
        length = min(
            CONTEXT_TOKENS, max(2 * token_cap(samples, language), self._start_tokens + token_cap(samples, language))
        )
        return {
            "language": whisper_language(
                language, self.model.model.is_multilingual, self.model.hf_tokenizer.token_to_id
            ),
            "beam_size": self.settings.beam_size,
            "initial_prompt": self.settings.prompt,
            "temperature": 0,
            "without_timestamps": True,
            "condition_on_previous_text": False,
            "max_new_tokens": length - self._start_tokens,
        }

    def decode(self, samples: np.ndarray, language: str) -> Decoded:
        if self._last and self._last[0] is samples and self._last[1] == language:
            return self._last[2]  # The final often follows a partial of the same audio.
        segments = list(self.model.transcribe(samples, **self.options(len(samples), language))[0])
        capped = any(len(segment.tokens) >= token_cap(len(samples), language) for segment in segments)
        self._last = samples, language, Decoded("".join(segment.text for segment in segments).strip(), capped)
        return self._last[2]

    def language_probabilities(self, samples: np.ndarray) -> dict[str, float]:
        return dict(self.model.detect_language(samples)[2]) if self.model.model.is_multilingual else {"en": 1.0}


def compute_type(settings: ReplaySettings) -> str:
    return settings.compute_type or ("float16" if count_gpus(settings.device) else "int8")


def model_identity(settings: ReplaySettings) -> dict[str, Any]:
    """The settings that decide a Whisper recognizer's text."""
    return {
        "model": settings.model,
        "final_model": settings.final_model,
        "weights": [model_digest(source_folder(name)) for name in (settings.model, settings.final_model) if name],
        "compute_type": compute_type(settings),
        "beam_size": settings.beam_size,
        "prompt": settings.prompt,
    }


def _build(settings: ReplaySettings, worker: int, threads: int) -> WhisperStream:
    final = decoder = ExactDecoder(ctranslate2_folder(settings.model), settings, worker, threads)
    if settings.final_model:
        final = ExactDecoder(ctranslate2_folder(settings.final_model), settings, worker, threads)
    return WhisperStream(decoder, final, settings.vad)


def make_spec(settings: ReplaySettings) -> RecognizerSpec:
    folders = [ctranslate2_folder(name) for name in (settings.model, settings.final_model) if name]
    warn_of_unused_gpu(settings.device)
    return RecognizerSpec(
        build=partial(_build, settings),
        identity=model_identity(settings),
        detects_language=True,
        section_ms=WINDOW_MS,
        libraries=("faster-whisper", "ctranslate2"),
        workers=WORKERS_PER_GPU * count_gpus(settings.device) or None,
        worker_bytes=600_000_000 + 2 * sum((folder / "model.bin").stat().st_size for folder in folders),
    )
