"""The CUDA devices that CTranslate2 and PyTorch can use."""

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
def _device_count() -> int:
    import ctranslate2

    return ctranslate2.get_cuda_device_count()


@cache
def _load_cublas() -> bool:
    """Load cuBLAS, and return whether that worked.

    CTranslate2 would look for it only at the first decode, and never inside the wheel that provides it.
    """
    wheels = [Path(entry, "nvidia/cublas/lib", CUBLAS) for entry in sys.path]
    for library in (CUBLAS, *filter(Path.exists, wheels)):
        with suppress(OSError):
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
            return True
    return False


def count_gpus(device: str) -> int:
    """How many GPUs faster-whisper will use, given `--device`. Raises if that is "cuda" and none is usable."""
    count = _device_count() if device != "cpu" and _device_count() and _load_cublas() else 0
    if device == "cuda" and not count:
        raise TracekitError(f"--device cuda: {NO_CUBLAS if _device_count() else 'no CUDA device was found'}.")
    return count


def count_torch_gpus(device: str) -> int:
    """How many GPUs whisper-fast will use for its partials. Imports torch only on a machine that has a GPU."""
    if device == "cpu" or not _device_count():
        return 0
    import torch

    return torch.cuda.device_count()


def warn_of_unused_gpu(device: str) -> None:
    if device == "auto" and _device_count() and not count_gpus(device):
        log.warning("Full decodes run on the CPU. %s", NO_CUBLAS)
