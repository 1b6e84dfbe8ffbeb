"""The CUDA devices that CTranslate2 and PyTorch can really use."""

import ctypes
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.util.progress import log

CUBLAS = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
NO_CUBLAS = "faster-whisper needs cuBLAS 12 to use this machine's GPU: pip install nvidia-cublas-cu12"


@cache
def _present() -> int:
    import ctranslate2

    return ctranslate2.get_cuda_device_count()


@cache
def _load_cublas() -> bool:
    """CTranslate2 looks for it only at the first decode, and not in the wheel that provides it."""
    wheels = [Path(entry, "nvidia/cublas/lib", CUBLAS) for entry in sys.path]
    for library in (CUBLAS, *filter(Path.exists, wheels)):
        with suppress(OSError):
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
            return True
    return False


def count_gpus(device: str) -> int:
    """For faster-whisper."""
    count = _present() if device != "cpu" and _present() and _load_cublas() else 0
    if device == "cuda" and not count:
        raise TracekitError(f"--device cuda: {NO_CUBLAS if _present() else 'no CUDA device was found'}.")
    return count


def count_torch_gpus(device: str) -> int:
    """For whisper-fast's partials. Imports torch only on a machine that has a GPU."""
    if device == "cpu" or not _present():
        return 0
    import torch

    return torch.cuda.device_count()


def mention_unused_gpu(device: str) -> None:
    if device == "auto" and _present() and not count_gpus(device):
        log.warning("Full decodes run on the CPU. %s", NO_CUBLAS)
