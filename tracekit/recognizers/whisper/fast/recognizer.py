"""The whisper-fast recognizer, for replay and for live apps."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tracekit import defaults
from tracekit.errors import TracekitError, require_choice
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.recognizers.gpus import count_torch_gpus
from tracekit.recognizers.whisper import exact as whisper
from tracekit.recognizers.whisper.fast.decoder import FastDecoder
from tracekit.recognizers.whisper.fast.engines import onnx_engine, torch_engine
from tracekit.recognizers.whisper.fast.padding import Padding
from tracekit.recognizers.whisper.model_files import ctranslate2_folder, is_transformers_whisper, source_folder
from tracekit.recognizers.whisper.streaming import WhisperStream
from tracekit.util.hub import derived_folder
from tracekit.util.machine import count_cores
from tracekit.util.progress import log

MOST_STREAMS_PER_GPU = 8
METHOD = 2  # Raise it with any change that alters the text. Stored runs and ONNX files are then not used with it.
CALIBRATION = 1  # Raise it too if the change is to the calibration.


class FastStream(WhisperStream):
    """whisper-fast's stream. Its final gains nothing from a partial of the same audio, so that one can be left out."""

    def feed_without_partial(self, samples: np.ndarray) -> None:
        self._add(samples)


def _source(model: str) -> Path:
    if not is_transformers_whisper(folder := source_folder(model)):
        raise TracekitError(
            f"whisper-fast needs a transformers checkpoint, such as {defaults.WHISPER}; {model} is not one."
        )
    return folder


def _prepare(settings: ReplaySettings) -> tuple[Path, Path | None]:
    """The folders of the calibration and, on a CPU, of the ONNX files. Both are made on first use and cached."""
    source, on_gpu = _source(settings.model), count_torch_gpus(settings.device) > 0

    def calibrate(target: Path) -> None:
        from tracekit.recognizers.whisper.fast.calibration import calibrate

        log.info("Calibrating %s. This happens once.", settings.model)
        calibrate(source, target, "cuda" if on_gpu else "cpu")

    def export(target: Path) -> None:
        from tracekit.recognizers.whisper.fast.onnx_files import write_onnx_files

        log.info("Compiling %s for this CPU. This happens once.", settings.model)
        write_onnx_files(source, target, int8=kind == "int8")

    padding, kind = derived_folder(f"padding-{CALIBRATION}", source, calibrate), whisper.compute_type(settings)
    if on_gpu:
        return padding, None
    require_choice("With whisper-fast on a CPU, --compute-type", kind, ("int8", "float32"))
    return padding, derived_folder(f"onnx-{kind}-{METHOD}", source, export)


def fast_decoder(settings: ReplaySettings, worker: int = 0, threads: int = 1) -> FastDecoder:
    padding, graphs = _prepare(settings)
    if graphs:
        engine = onnx_engine(graphs, threads)
    else:
        engine = torch_engine(_source(settings.model), f"cuda:{worker % count_torch_gpus(settings.device)}")
    return FastDecoder(_source(settings.model), engine, Padding(padding), settings.prompt)


def _build(settings: ReplaySettings, worker: int, threads: int) -> WhisperStream:
    final = whisper.ExactDecoder(ctranslate2_folder(settings.final_model or settings.model), settings, worker, threads)
    return FastStream(fast_decoder(settings, worker, threads), final, settings.vad)


def whisper_fast(
    model: str = defaults.WHISPER,
    *,
    final_model: str | None = None,
    prompt: str | None = None,
    vad: bool = True,
    device: str = "auto",
    threads: int = 1,
) -> WhisperStream:
    """Build the recognizer that `replay --recognizer whisper-fast` runs, for use in an app.

    The first call for a model calibrates and exports it, and later calls load that from the cache.

    Args:
        model: A Whisper checkpoint in the transformers format, as a Hugging Face repository or a folder.
        final_model: Another Whisper model for the final transcript. Default: `model`.
        prompt: Whisper's initial prompt.
        vad: Whether to start decoding only when the VAD finds speech.
        device: "auto", "cpu" or "cuda".
        threads: How many CPU threads a decode may use.

    Returns:
        A recognizer for one stream. Call `reset(language)` before each turn, `feed(samples)` with 16 kHz mono
        float32 audio to get the text so far (None until speech begins), and `finish()` for the final transcript.
    """
    return _build(ReplaySettings("whisper-fast", model, final_model, prompt=prompt, vad=vad, device=device), 0, threads)


def _streams_per_gpu(worker_bytes: int) -> int:
    import torch

    return max(1, min(MOST_STREAMS_PER_GPU, torch.cuda.mem_get_info()[0] // (2 * worker_bytes)))


def make_spec(settings: ReplaySettings) -> RecognizerSpec:
    if settings.beam_size != 1:
        raise TracekitError("whisper-fast decodes greedily. For --beam-size, use --recognizer whisper.")
    _prepare(settings)
    exact, gpus = whisper.make_spec(settings), count_torch_gpus(settings.device)
    # One stream leaves a GPU mostly idle, so it takes as many as its memory and the cores allow.
    workers = min(count_cores(), gpus * _streams_per_gpu(exact.worker_bytes)) if gpus else None
    return replace(
        exact,
        build=partial(_build, settings),
        identity={**exact.identity, "method": METHOD, "partials_on": "cuda" if gpus else "cpu"},
        libraries=(*exact.libraries, "onnxruntime"),
        workers=workers,
        worker_bytes=exact.worker_bytes * 3 // 2,
    )
