"""Tell the files that tracekit wrote from a user's. Every writer checks here before it replaces or deletes anything.

A folder that is written whole carries a listing with each file's SHA-256, so it may hold any names and subfolders.
Single files, folders that grow file by file, and folders without a listing are recognised by their content.
Release 0.1.0 wrote no listing, and a copy that skips dotfiles loses it.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracekit.errors import TracekitError

LISTING_FILE = ".tracekit-files.json"


def _parquet_header(file: Path) -> dict[str, object]:
    import pyarrow.parquet as pq

    with file.open("rb") as source:
        return dict(json.loads((pq.read_schema(source).metadata or {})[b"tracekit"]))


def _is_table(file: Path) -> bool:
    return "format_version" in _parquet_header(file)


def _is_predictions(file: Path) -> bool:
    return _parquet_header(file)["kind"] == "predictions"


def _is_report(file: Path) -> bool:
    page = file.read_bytes()
    return b" \xc2\xb7 tracekit</title>" in page and b"""content="default-src 'none'; style-src""" in page


def _is_checkpoint(file: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "numpy") as checkpoint:
            return {"job", "state"} <= set(checkpoint.metadata() or ())
    except SafetensorError:
        return False


def _is_readme(file: Path, phrase: str) -> bool:
    """Our dataset cards and model cards end with an indented JSON object."""
    text = file.read_text(encoding="utf-8")
    return phrase in text and text.endswith("    }\n")


def _is_dataset_file(file: Path) -> bool:
    return _is_readme(file, "Made by tracekit") if file.suffix == ".md" else "audit" in _parquet_header(file)


def _is_scores_file(file: Path) -> bool:
    if file.suffix == ".json":
        return {"format_version", "signature", "own_detector"} <= set(json.loads(file.read_bytes()))
    return _is_table(file)


def _is_model_file(file: Path, is_export: bool) -> bool:
    """Weights and tokenizers carry no mark of ours, so the `tracekit.json` beside or above them decides."""
    if file.suffix == ".md" and not _is_readme(file, "Trained with tracekit"):
        return False
    beside = file.with_name("tracekit.json")
    card = beside if beside.exists() else file.parent.with_name(beside.name)
    return ("int8" in json.loads(card.read_bytes())["training"]) == is_export


def _is_export_file(file: Path) -> bool:
    """The files for apps in other languages are ours if our guide lies with them. Earlier exports have none."""
    if file.name == "GUIDE.md":
        return file.read_bytes().startswith(b"# Running this detector without tracekit")
    if file.parent.name in ("silero", "test-vectors") and not file.with_name("tracekit.json").exists():
        return _is_export_file(file.parent.with_name("GUIDE.md"))
    return _is_model_file(file, is_export=True)


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of output. One kind never replaces another, so an export cannot overwrite a dataset."""

    recognises: Callable[[Path], bool]  # Whether the content of a file without a listing is ours.
    names: str | None = None  # For a folder, a regular expression for the names that are ours without a listing.
    is_listed: bool = True  # False for a folder that is written file by file.
    keeps_previous: bool = False  # Whether a replaced folder is renamed instead of deleted.


_DETECTOR_FILES = (
    r"tracekit\.json|README\.md|tokenizer(_config)?\.json|last-words/weights\.json|held-out/[\w-]+\.parquet"
    r"|audio/(encoder\.onnx(\.data)?|head\.json)|smart-turn/smart-turn-[\w.-]+\.onnx"
)
KINDS = {
    "table": Kind(_is_table),
    "predictions": Kind(_is_predictions),
    "report": Kind(_is_report),
    "checkpoint": Kind(_is_checkpoint),
    "traces": Kind(_is_table, r"part-[0-9a-f-]+\.parquet", is_listed=False),
    "cache": Kind(_is_table, r"[\w-]+\.parquet", is_listed=False),
    "training": Kind(_is_checkpoint, r"checkpoint[\w-]*\.safetensors", is_listed=False),
    "dataset": Kind(_is_dataset_file, r"(train|validation|test)\.parquet|README\.md"),
    "scores": Kind(_is_scores_file, r"summary\.json|(turns|probabilities|ungated|members)\.parquet"),
    "detector": Kind(
        lambda file: _is_model_file(file, is_export=False),
        rf"{_DETECTOR_FILES}|chat_template\.jinja|(adapter_|generation_)?config\.json"
        r"|(adapter_)?model(-\d+-of-\d+)?\.safetensors(\.index\.json)?",
        keeps_previous=True,
    ),
    "onnx": Kind(
        _is_export_file,
        rf"{_DETECTOR_FILES}|model\.onnx(\.data)?|GUIDE\.md|silero/(silero_vad_v6\.onnx|LICENSE)"
        r"|test-vectors/(vectors\.json|(late|number)\.wav|(log-mel-\d+|[\w-]+-(pause|end))\.f32)",
    ),
    "converted model": Kind(lambda _: False, ""),
}


def _sha256(file: Path) -> str:
    with file.open("rb") as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def _recognised(file: Path, kind: str) -> bool:
    try:
        return file.is_file() and KINDS[kind].recognises(file)
    except (KeyError, TypeError, ValueError, OSError):  # Arrow's errors for a damaged file are among these.
        return False


def files_in(folder: Path) -> list[str]:
    """The relative path of every file, link and empty folder under `folder`. Links are not followed."""
    found = []
    for entry in sorted(folder.iterdir()):
        with suppress(FileNotFoundError):  # Another shard's draft has just gone.
            inside = files_in(entry) if entry.is_dir() and not entry.is_symlink() else []
            found += [f"{entry.name}/{name}" for name in inside] or [entry.name]
    return found


def write_listing(folder: Path, kind: str) -> None:
    """Record that tracekit wrote everything that `folder` now holds."""
    names = [name for name in files_in(folder) if name != LISTING_FILE and (folder / name).is_file()]
    listing = {"kind": kind, "files": {name: _sha256(folder / name) for name in names if KINDS[kind].is_listed}}
    (folder / LISTING_FILE).write_text(json.dumps(listing, indent=1) + "\n", encoding="utf-8")


def refusal(path: Path, reason: str = "was not written by tracekit, or has been changed since") -> TracekitError:
    """The error for a file or folder that is in the way and that tracekit must not replace."""
    return TracekitError(f"{path} {reason}. Move it away, or use another --run or output path.")


def _read_listing(folder: Path, kind: str) -> dict[str, str] | None:
    if not (file := folder / LISTING_FILE).exists():
        return None
    try:
        listing = json.loads(file.read_bytes())
        found, digests = listing["kind"], dict(listing["files"])
    except (KeyError, TypeError, ValueError):
        raise refusal(file, "is damaged") from None
    if found != kind:
        raise refusal(folder, f"holds other files: tracekit's {found} output")
    return digests if KINDS[kind].is_listed else None


def has_our_name(name: str, kind: str) -> bool:
    """Whether tracekit gives this name to a file in a folder of this kind."""
    return re.fullmatch(KINDS[kind].names or "", name) is not None


def our_files(folder: Path, kind: str) -> list[str]:
    """The relative paths of the files in `folder` that tracekit wrote and that are unchanged."""
    digests = _read_listing(folder, kind)

    def is_ours(name: str, file: Path) -> bool:
        if name == LISTING_FILE:
            return True
        if file.is_symlink() or not file.is_file():
            return False
        if digests is not None:
            return name in digests and digests[name] == _sha256(file)
        return has_our_name(name, kind) and _recognised(file, kind)

    return [name for name in files_in(folder) if is_ours(name, folder / name)]


def is_writable(path: Path) -> bool:
    """Whether files can be created in the folder `path`, which need not exist yet."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def require_ours(path: Path, kind: str, new_names: Iterable[str] = ()) -> list[str]:
    """Raise unless tracekit can write `path` without replacing anybody else's file. Call it before any work.

    A folder of ours may also hold a user's files, as long as none has a name that tracekit needs.

    Args:
        path: The file or folder to write. A link stands for what it points to.
        kind: A key of `KINDS`.
        new_names: Relative paths that are about to be written in the folder, where they are known.

    Returns:
        For a folder, the relative paths of tracekit's own files in it.
    """
    if path.is_symlink() and not path.exists():
        raise refusal(path, "is a link to something that does not exist")
    is_folder = KINDS[kind].names is not None
    if not is_writable(place := path if is_folder and path.is_dir() else path.resolve().parent):
        raise TracekitError(f"Cannot write {path}: {place} is not a writable folder. Use another --run or output path.")
    if not path.exists():
        return []
    if not is_folder:
        if not _recognised(path, kind):
            raise refusal(path, f"is not a {kind} file that tracekit wrote")
        return []
    if not path.is_dir():
        raise refusal(path, "is a file, and tracekit needs its name for a folder")
    present = files_in(path)  # Listed first, so that a part which another shard adds now is not taken for a user's.
    ours = our_files(path, kind)
    others = sorted(set(present) - set(ours))
    if not ours and (visible := [name for name in others if not name.startswith(".")]):
        raise refusal(path, f"holds other files, such as {visible[0]}")
    needed = {*(_read_listing(path, kind) or ()), *new_names}
    needed_folders = {parent.as_posix() for name in needed for parent in Path(name).parents}
    for name in others:
        is_in_the_way = name in needed_folders and ((path / name).is_symlink() or not (path / name).is_dir())
        lies_under_a_file = any(parent.as_posix() in needed for parent in Path(name).parents)
        if name in needed or has_our_name(name, kind) or is_in_the_way or lies_under_a_file:
            raise refusal(path / name)
    return ours
