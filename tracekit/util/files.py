"""Write files and folders atomically, compute their digests, and find tracekit's own folders."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from tracekit.errors import TracekitError, one_line
from tracekit.util.ownership import (
    KINDS,
    LISTING_FILE,
    files_in,
    is_writable,
    our_files,
    refusal,
    require_ours,
    write_listing,
)

PathLike = str | os.PathLike[str]
LARGE_FILE_BYTES = 64_000_000


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The paths of an argument that takes either one path or several."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into a one-line error that names `path`."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else one_line(error)
        shown = re.sub(r"\.([^/\\]+)\.draft(?=[/\\]|$)", r"\1", str(path))  # Show a draft under its final name.
        raise TracekitError(
            f"Cannot write {shown}: {reason}. Earlier results are intact; fix this and run again."
        ) from error


def _flush_with_umask(file: Path, draft_folder: Path) -> None:
    """Flush `file` to disk and make its mode follow the umask, which safetensors ignores."""
    with suppress(PermissionError):  # Some file systems have no modes.
        file.chmod(draft_folder.stat().st_mode & 0o666)
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())


def _link_target(path: Path) -> Path:
    """The absolute path to write to. For a link this is what it points to, so that the link is never replaced."""
    return path.resolve() if path.is_symlink() else path.absolute()


def remove_dead_drafts(folder: Path, name: str | None = None) -> None:
    """Delete the drafts that killed calls of `atomic_file` left in `folder`.

    With `name`, only the drafts of that file are deleted. Without it, the caller must be the folder's only writer.
    """
    pattern = re.compile(rf"\.{re.escape(name) if name else '.+'}\.[0-9a-f]{{8}}\.draft")
    for draft in [path for path in folder.glob(".*.draft") if pattern.fullmatch(path.name)]:
        with suppress(Timeout, OSError):  # Its writer is alive, or has just finished.
            if not draft.is_dir():
                draft.unlink()
            elif name is None or (draft / ".started").exists():  # Else its writer may be about to lock it.
                with FileLock(draft / ".lock", timeout=0):
                    pass
                shutil.rmtree(draft)


@contextmanager
def atomic_file(path: Path, kind: str | None = None) -> Iterator[Path]:
    """Yield a draft that replaces `path` on success.

    Args:
        path: The file to write.
        kind: Its key in `ownership.KINDS`; a file of another kind or another author is refused.
            Leave it out only for a new file, or inside the draft of `atomic_folder`.
    """
    if kind:
        require_ours(path, kind)
    target = _link_target(path)
    folder = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")  # Parquet readers skip dot names.
    try:
        with writing(path):
            remove_dead_drafts(target.parent, target.name)
            folder.mkdir(parents=True)
            with FileLock(folder / ".lock"):
                (folder / ".started").touch()
                draft = folder / target.name
                yield draft
                _flush_with_umask(draft, folder)
                draft.replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _hidden_sibling(path: Path, role: str) -> Path:
    target = _link_target(path)
    return target.parent / f".{target.name}.{role}"


def restored(path: Path) -> Path:
    """Return `path`, after restoring the old folder if `atomic_folder` was killed between its two renames."""
    old, lock = _hidden_sibling(path, "old"), _hidden_sibling(path, "swap")
    # The lock file or the listing tells our old folder from a user's folder with the same name.
    if not path.exists() and old.exists() and (lock.exists() or (old / LISTING_FILE).exists()):
        with FileLock(lock):
            if not path.exists():
                old.rename(_link_target(path))
    return path


def previous_versions(path: Path) -> dict[int, Path]:
    """The folders that `path` has replaced, by number and oldest first: `detector-1`, `detector-2` and so on."""
    target = path.resolve() if path.is_symlink() else path
    found = (re.fullmatch(rf"{re.escape(target.name)}-(\d+)", other.name) for other in target.parent.glob("*-*"))
    return dict(sorted((int(match[1]), target.with_name(match[0])) for match in found if match))


def _remove_empty_folders(folder: Path) -> None:
    for inner, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(inner)


def _retire(old: Path, target: Path, kind: str, ours: Sequence[str]) -> None:
    """Move the user's files from the replaced folder into the new one, and then keep or delete our own."""
    for name in sorted(set(files_in(old)) - set(ours)):
        if not os.path.lexists(target / name):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (old / name).rename(target / name)
    if ours and KINDS[kind].keeps_previous:
        old.rename(target.with_name(f"{target.name}-{max(previous_versions(target), default=0) + 1}"))
        return
    for name in sorted(ours, key=lambda name: name == LISTING_FILE):  # The listing goes last, in case of a kill.
        (old / name).unlink()
    _remove_empty_folders(old)


def finish_killed_swap(path: Path, kind: str) -> None:
    """Clear away what a killed `atomic_folder` left beside `path`. The caller holds `write_lock(path)`."""
    draft, old = (_hidden_sibling(restored(path), role) for role in ("draft", "old"))
    if old.is_dir() and (ours := our_files(old, kind)):
        _retire(old, _link_target(path), kind, ours)
    if (draft / LISTING_FILE).exists():
        shutil.rmtree(draft)
    for leftover in (draft, old):
        with suppress(OSError):
            leftover.rmdir()
        if os.path.lexists(leftover):
            raise refusal(leftover, "is in the way, and may hold files that tracekit did not write")


def write_lock(path: Path) -> FileLock:
    """The lock that is held while the folder `path` is written."""
    return FileLock(_hidden_sibling(path, "write"))


def require_replaceable(path: Path, kind: str) -> None:
    """Raise unless the output `path` can be written. Every step calls this first; see `ownership.require_ours`."""
    lock = _hidden_sibling(restored(path), "swap")
    # Without the lock, another command's swap could pair the old listing with the new files.
    with FileLock(lock) if os.access(lock, os.W_OK) else nullcontext():
        require_ours(path, kind)
    if KINDS[kind].is_listed and path.is_dir():
        real = path.resolve()
        if real.samefile(".") or os.path.ismount(real) or not is_writable(real.parent):
            raise TracekitError(
                f"{path} cannot be replaced: it is the current folder, a mount point or inside a read-only folder. "
                "Name a new folder inside it."
            )


@contextmanager
def atomic_folder(path: Path, kind: str = "converted model") -> Iterator[Path]:
    """Yield a draft folder that replaces `path` on success. Fill it with any files and subfolders.

    Files that a user has put into the old folder stay at their paths. A replaced detector is kept beside the
    new one; see `previous_versions`.

    Args:
        path: The folder to write.
        kind: Its key in `ownership.KINDS`; a folder of another kind or another author is refused.
    """
    require_replaceable(path, kind)
    target, draft, old = _link_target(path), _hidden_sibling(path, "draft"), _hidden_sibling(path, "old")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with write_lock(path):
            finish_killed_swap(path, kind)
            draft.mkdir()
            try:
                write_listing(draft, kind)  # Marks the draft as ours, in case of a kill.
                yield draft
                write_listing(draft, kind)
                for file in filter(Path.is_file, draft.rglob("*")):
                    _flush_with_umask(file, draft)
                with FileLock(_hidden_sibling(path, "swap")):
                    ours = require_ours(path, kind, files_in(draft))  # Files may have arrived during the work.
                    if target.exists():
                        target.rename(old)
                    draft.rename(target)
                if old.exists():
                    _retire(old, target, kind, ours)
            finally:
                shutil.rmtree(draft, ignore_errors=True)


def remove_ours(folder: Path, kind: str) -> None:
    """Delete tracekit's files in `folder`, and the folder itself if nothing else is left."""
    if folder.is_dir():
        remove_dead_drafts(folder)
        for name in our_files(folder, kind):
            (folder / name).unlink()
        with suppress(OSError):
            folder.rmdir()


def write_json(path: Path, value: object) -> None:
    """Write `value` to a JSON file atomically."""
    with atomic_file(path) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def digest(*values: object) -> str:
    """A short hash of the values' JSON form, which is the same in every process."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A short hash of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def quick_digest(path: Path) -> str:
    """Like `file_digest`, except that a large file is identified by its size and time instead of being read."""
    status = path.stat()
    if status.st_size > LARGE_FILE_BYTES:
        return digest(status.st_size, status.st_mtime_ns)
    return file_digest(path)


def cache_folder() -> Path:
    """The folder that keeps converted and calibrated models."""
    return Path(os.environ.get("TRACEKIT_CACHE") or platformdirs.user_cache_dir("tracekit"))


def sample_folder() -> Path:
    """The sample corpus, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "corpora" if (package / "corpora").is_dir() else package.parent / "corpora"
