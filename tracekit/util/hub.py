"""Find a model's files, in a folder or on the Hugging Face Hub, without loading it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from tracekit.errors import TracekitError, one_line
from tracekit.util.files import atomic_folder, cache_folder, digest, file_digest, restored

CARD_FILE = "tracekit.json"

# Only data is downloaded, as pickles and Python files can run code. CTranslate2's model.bin is not a pickle.
TEXT_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
WEIGHT_FILES = ["*.safetensors", "model.bin"]
DETECTOR_FILES = ["*.onnx", "*.onnx.data", "*.parquet"]  # Other repositories hold large copies of their model as ONNX.


def _is_complete(folder: Path) -> bool:
    if (folder / "model.bin").exists() or ((folder / CARD_FILE).exists() and any(folder.rglob("*.onnx"))):
        return True
    weights = list(folder.glob("*.safetensors"))
    shards = {path.stem.rpartition("-of-")[2] for path in weights if "-of-" in path.stem}
    return bool(weights) and all(count.isdigit() and int(count) <= len(weights) for count in shards)


def model_folder(name: str, weights: bool = True, revision: str | None = None) -> Path:
    """Find a model: as a local folder, or else in the Hub's cache, or else by downloading it.

    Args:
        name: A folder, or a repository as owner/name.
        weights: False fetches only the tokenizer and the configuration.
        revision: The repository's commit. The default is its main branch.
    """
    if restored(Path(name).absolute()).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    patterns = TEXT_FILES + WEIGHT_FILES if weights else TEXT_FILES
    try:
        cached = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=True))
        if _is_complete(cached) if weights else (cached / "tokenizer.json").exists():
            return cached
    except (OSError, ValueError):
        pass
    try:
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=TEXT_FILES))
        if weights:
            patterns += DETECTOR_FILES if (folder / CARD_FILE).exists() else []
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:
        wanted = f"{name} at revision {revision}" if revision else name
        raise TracekitError(
            f"{wanted} is no folder here, is not cached, and could not be downloaded ({one_line(error)[:160]}). "
            "Check the name and the network."
        ) from error
    if weights and not _is_complete(folder):
        raise TracekitError(f"{name} has no safetensors weights. Pickled weights are never loaded.")
    return folder


def revision_of(name: str, folder: Path) -> str | None:
    """The commit of the `folder` that `model_folder(name)` gave, or None if `name` is itself a folder."""
    return None if Path(name).is_dir() else folder.name  # The Hub's cache keeps a commit in snapshots/COMMIT.


def damaged(path: Path, error: BaseException) -> TracekitError:
    """The error for a model's file that cannot be read."""
    return TracekitError(f"Cannot read {path} ({one_line(error)[:240]}). Copy the model again, or train it anew.")


def read_config(path: Path) -> dict[str, Any]:
    """The JSON object in one of a model's files."""
    try:
        config = json.loads(path.read_bytes())
        if not isinstance(config, dict):
            raise ValueError("it holds no JSON object")
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    return config


def base_of(folder: Path) -> str | None:
    """The model that an adapter is applied to; None if the folder holds a whole model."""
    if not (path := folder / "adapter_config.json").exists():
        return None
    base = read_config(path).get("base_model_name_or_path")
    if not base or not isinstance(base, str):
        raise damaged(path, ValueError("it names no base model"))
    return base


def weights_digest(folder: Path) -> str:
    """A digest of a model's weights and configuration only, since machines differ in which other files they hold."""
    files = [folder / "config.json", *sorted(folder.glob("model*.safetensors"))]
    return digest([(path.name, content_digest(path)) for path in files])


def model_digest(folder: Path) -> str:
    """A digest of a model's files, which is the same for a copy of the folder."""
    files = sorted(p for p in folder.iterdir() if p.is_file() and p.suffix != ".md" and p.name != CARD_FILE)
    return digest([(path.name, content_digest(path)) for path in files if not path.name.startswith(".")])


def content_digest(path: Path) -> str:
    """A digest of one of a model's files."""
    blob = path.resolve()
    if blob.parent.name == "blobs" and len(blob.name) == 64:  # The Hub's cache names large files by SHA-256.
        return blob.name[:16]
    try:
        return file_digest(path)
    except OSError as error:
        raise damaged(path, error) from None


def derived_folder(kind: str, source: Path, make: Callable[[Path], None]) -> Path:
    """A cache folder for something derived from the model `source`. `make` fills it once, even if processes race."""
    folder = cache_folder() / kind / model_digest(source)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with atomic_folder(folder) as draft:
                    make(draft)
    return folder


def quiet_transformers() -> None:
    """Keep transformers' loading bars and advice out of our output."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
