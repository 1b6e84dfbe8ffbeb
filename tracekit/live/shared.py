"""One loaded detector for any number of streams."""

import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tracekit.detectors.card import read_card
from tracekit.detectors.text_models import NextTokenModel, Question
from tracekit.util.files import PathLike, restored
from tracekit.util.hub import model_folder
from tracekit.util.machine import count_cores

_loaded: weakref.WeakValueDictionary[tuple[str, str | None, int, int], Any] = weakref.WeakValueDictionary()
_loading = threading.Lock()
_threads = ThreadPoolExecutor(max(2, count_cores()), "tracekit")


def load_detector(path: PathLike, base_model: Any, threads: int) -> NextTokenModel:
    """The detector in that folder, on the network of an earlier call if that is still in use."""
    folder = restored(Path(path).absolute())
    folder = folder if folder.exists() else model_folder(str(path))
    detector = NextTokenModel(str(path), folder, read_card(folder), base_model, threads)
    with _loading:
        key = detector.own_fingerprint, detector.card.base_digest, id(base_model), threads
        if (twin := _loaded.get(key)) is not None:
            detector.share(twin)
        else:
            detector.network.resume(detector.encode([("hello", "")])[0], None)  # The first call is the slow one.
            _loaded[key] = detector
    return detector


class Stream:
    """One speaker's questions to a detector, answered off the caller's thread and from the last one's prefix."""

    def __init__(self, detector: NextTokenModel) -> None:
        self._detector, self._lock = detector, threading.Lock()
        self._earlier: Any = None

    def ask(self, question: Question) -> Future[float]:
        return _threads.submit(self._answer, question)

    def _answer(self, question: Question) -> float:
        with self._lock:
            earlier, self._earlier = self._earlier, None  # A call that fails may leave it half updated.
            probability, self._earlier = self._detector.network.resume(self._detector.encode([question])[0], earlier)
        return float(self._detector.checked([probability], [question])[0])
