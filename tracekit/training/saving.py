"""Write a detector's folder whole or not at all, and keep the one that it replaces."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tracekit.detectors.card import save_detector
from tracekit.detectors.detector import Detector
from tracekit.errors import TracekitError
from tracekit.porting.guide import add_porting_files
from tracekit.storage.run import Run
from tracekit.util.files import PathLike, atomic_folder, previous_versions, require_replaceable


class DetectorOutput:
    """The folder that a command will write. Making one raises, before any work, if that would harm a user's files.

    Args:
        run: The run.
        path: The folder. The default is the run's own detector.
        kind: "detector", or "onnx" for an export.
    """

    def __init__(self, run: Run, path: PathLike | None, kind: str) -> None:
        self.path, self._kind = run.detector if path is None else Path(path), kind
        require_replaceable(self.path, kind)
        if run.folder.resolve().is_relative_to(self.path.resolve()):
            raise TracekitError(f"{self.path} would hold the run itself. Name a folder for the detector alone.")
        self.previous: str | None = None  # Where the detector that was replaced is now.

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch folder for the members' files. Call `save` before the block ends."""
        kept_before = previous_versions(self.path)
        with atomic_folder(self.path, self._kind) as self._draft, TemporaryDirectory(dir=self._draft) as scratch:
            yield Path(scratch)
        kept = [path for number, path in previous_versions(self.path).items() if number not in kept_before]
        self.previous = str(kept[-1]) if kept else None

    def save(self, detector: Detector) -> None:
        save_detector(detector, self._draft)
        if self._kind == "onnx":
            add_porting_files(detector, self._draft)
