"""Recognise a corpus's layout and read its turns."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path

from tracekit.audio.decoding import AUDIO_SUFFIXES
from tracekit.corpus.layouts.audio_folder import read_librispeech, read_recording
from tracekit.corpus.layouts.hugging_face import read_sound_parquet, sound_columns
from tracekit.corpus.layouts.kaldi import read_kaldi
from tracekit.corpus.layouts.lhotse import pair_of, read_lhotse, read_lhotse_pair
from tracekit.corpus.layouts.manifest import COLUMNS, is_spontaneous_speech, read_manifest
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.tables import JSON_SUFFIXES, TABLE_SUFFIXES, Columns, name_columns, read_lines, read_rows, table_suffix

COMMON_VOICE_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")
HEAD_LINES = 60  # Enough for the first cut of an indented file.


def _toolkit(path: Path) -> str | None:
    """Whether a JSON file is a manifest of "nemo" or "lhotse", judged by the keys near its start."""
    if table_suffix(path) in JSON_SUFFIXES:
        with suppress(TracekitError):  # An unreadable JSON file may be unrelated to the corpus.
            for line in islice(read_lines(path), HEAD_LINES):
                if '"audio_filepath"' in line:
                    return "nemo"
                if '"supervisions"' in line:
                    return "lhotse"
    return None


def _read_table(path: Path, columns: Columns) -> Iterable[Turn]:
    if table_suffix(path) == ".parquet" and sound_columns(path):
        return read_sound_parquet(path, columns)
    if _toolkit(path) == "lhotse":
        return read_lhotse(path)
    return read_lhotse_pair(*pair) if (pair := pair_of(path)) else read_manifest(path, columns)


def _is_named_manifest(path: Path, columns: Columns) -> bool:
    if path.stem.lower() not in ("metadata", "manifest"):
        return False
    if path.suffix.lower() != ".json":
        return True
    with suppress(TracekitError):  # Recorders leave a metadata.json of their own beside each call.
        return any(read_rows(path, columns, ["file_name"]))
    return False


def _manifests(folder: Path, names: list[str], columns: Columns) -> list[Path]:
    """The manifests that together list the recordings of a folder."""
    tables = [folder / name for name in names if table_suffix(Path(name)) in TABLE_SUFFIXES]
    if plain := [path for path in tables if _is_named_manifest(path, columns)]:
        if len(plain) > 1:
            raise TracekitError(f"{folder} has both {plain[0].name} and {plain[1].name}. Name the one to read.")
        return plain
    if (folder / "clips").is_dir():
        for splits in (["validated.tsv"], COMMON_VOICE_SPLITS):
            if found := [path for path in tables if path.name.lower() in splits]:
                return found
    return (
        [path for path in tables if is_spontaneous_speech(path)]
        or [path for path in tables if (sound_columns(path) if path.suffix.lower() == ".parquet" else _toolkit(path))]
        or sorted({pair[1] for path in tables if (pair := pair_of(path))})
    )


def _read_folder(root: Path, columns: Columns) -> Iterator[Turn]:
    """A manifest covers its folder and all subfolders. In other folders, every audio file is a recording."""
    loose: dict[str, Turn] = {}
    listed, visited = set(), set()
    for place, folders, files in os.walk(root, followlinks=True, onerror=_raise):
        folder, names = Path(place), sorted(name for name in files if not name.startswith("."))
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if folder.resolve() in visited:
            folders.clear()
            continue
        visited.add(folder.resolve())
        prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
        if manifests := _manifests(folder, names, columns):
            readers = [_read_table(path, columns) for path in manifests]
        elif "wav.scp" in names:
            readers = [read_kaldi(folder)]
        elif chapters := [name for name in names if name.endswith(".trans.txt")]:
            readers, prefix = [read_librispeech(folder / name) for name in chapters], ""
        else:
            for name in names:
                if name.lower().endswith(AUDIO_SUFFIXES):
                    loose[str(folder / name)] = read_recording(folder / name, prefix + Path(name).stem)
            continue
        folders.clear()
        for turn in chain.from_iterable(readers):
            listed.add(os.path.normpath(turn.audio.path))
            keeps_id = not prefix or "silence_spans" in turn.extra  # eot-bench matches predictions by id.
            yield turn if keeps_id else replace(turn, id=prefix + turn.id)
    yield from (turn for path, turn in loose.items() if path not in listed)


def _raise(error: OSError) -> None:
    raise TracekitError(f"Cannot read {error.filename}: {error.strerror}.")


def read_corpus(path: Path, columns: Mapping[str, str] | None = None) -> list[Turn]:
    """The turns of a corpus, sorted by id.

    Args:
        path: A recording, a manifest or a folder.
        columns: Unusual column names in a manifest, as in {"reference": "utterance"}.
    """
    named = name_columns(COLUMNS, columns)
    found: Iterable[Turn]
    if not path.exists():
        raise TracekitError(f"No corpus at {path}. Give a recording, a folder or a manifest.")
    if path.is_dir():
        found = _read_folder(path.resolve(), named)
    elif path.name == "wav.scp":
        found = read_kaldi(path.parent)
    elif table_suffix(path) in TABLE_SUFFIXES:
        found = _read_table(path, named)
    else:
        found = [read_recording(path.parent.resolve() / path.name, path.stem)]
    if not (turns := by_id(found)):
        raise TracekitError(f"{path} holds no recordings.")
    return turns


def by_id(turns: Iterable[Turn]) -> list[Turn]:
    """The turns sorted by id. Raises if two have the same id."""
    ordered = sorted(turns, key=lambda turn: turn.id)
    for first, second in pairwise(ordered):
        if first.id == second.id:
            places = " and ".join(turn.origin or turn.audio.path for turn in (first, second))
            raise TracekitError(f"Two recordings have the id {first.id!r}: {places}. Rename one.")
    return ordered
