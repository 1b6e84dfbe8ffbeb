"""Smart Turn v3.2, the audio model of Pipecat's makers. It needs only its model file."""

from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.log_mel import log_mel
from tracekit.detectors.audio import AudioMember
from tracekit.detectors.moment import Moment
from tracekit.errors import TracekitError, one_line
from tracekit.util.files import file_digest
from tracekit.util.hub import damaged
from tracekit.util.onnx_graphs import open_session

MODEL_FILE = "smart-turn-v3.2-cpu.onnx"
MODEL_DIGEST = "2bb026316b14a660"  # The start of that file's SHA-256.
REPOSITORY, REVISION = "pipecat-ai/smart-turn-v3", "f766f81d3cfdf7737ac64aad813d91bbfd56bf93"
WINDOW_MS = 8000
_GIVE_THE_FILE = f"Download {MODEL_FILE} from {REPOSITORY} on Hugging Face, and name it as smart-turn:PATH."


class SmartTurn(AudioMember):
    """Asked 200 ms into each silence about the last 8 s, as Pipecat asks it."""

    kind, files, asked_after_ms = "smart-turn", (MODEL_FILE,), 200

    def window(self, moment: Moment) -> np.ndarray:
        samples = moment.recent_audio(WINDOW_MS)
        padded = np.pad(samples, (WINDOW_MS * SAMPLES_PER_MS - len(samples), 0))
        return (padded - padded.mean()) / np.sqrt(padded.var() + 1e-7)

    def _load(self) -> Callable[[np.ndarray], float]:
        try:
            session = open_session(self.folder / MODEL_FILE, threads=1)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise damaged(self.folder / MODEL_FILE, error) from error
        return lambda window: session.run(None, {"input_features": log_mel(window)[None]})[0].item()


def find_smart_turn(given: str | None = None) -> SmartTurn:
    """Smart Turn from the `given` file or folder. The default is an installed Pipecat's copy, else a download."""
    path = (_installed_file() or _downloaded_file()) if given is None else Path(given).expanduser()
    if path.is_dir():
        path /= MODEL_FILE
    if not _is_the_model(path):
        fault = f"is not an intact {MODEL_FILE} under that name" if path.exists() else "does not exist"
        raise TracekitError(f"{path} {fault}. {_GIVE_THE_FILE}")
    return SmartTurn(SmartTurn.kind, path.parent)


def _is_the_model(path: Path) -> bool:
    return path.name == MODEL_FILE and path.is_file() and file_digest(path) == MODEL_DIGEST


def _installed_file() -> Path | None:
    """Found by name in the list of Pipecat's files, so that it does not matter where a release keeps it."""
    files = (file for package in distributions(name="pipecat-ai") for file in package.files or ())
    return next(filter(_is_the_model, (Path(file.locate()) for file in files if file.name == MODEL_FILE)), None)


def _downloaded_file() -> Path:
    from huggingface_hub import hf_hub_download

    try:  # At a fixed commit, a cached file is returned without asking the Hub.
        return Path(hf_hub_download(REPOSITORY, MODEL_FILE, revision=REVISION))
    except Exception as error:
        raise TracekitError(f"Smart Turn could not be fetched ({one_line(error)[:120]}). {_GIVE_THE_FILE}") from error
