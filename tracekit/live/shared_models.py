"""Load a detector so that any number of streams share its models."""

import os
import threading
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.detectors.card import load_detector
from tracekit.detectors.detector import Detector
from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.detectors.text import LanguageModel, TextModel
from tracekit.errors import TracekitError
from tracekit.util.files import PathLike, restored
from tracekit.util.hub import model_folder

_loaded: weakref.WeakValueDictionary[tuple[object, ...], Member] = weakref.WeakValueDictionary()
_loading = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child that was forked in the middle of a load would inherit a held lock.
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


def load_shared(path: PathLike, base_model: Any, threads: int) -> Detector:
    """The detector in that folder or repository. Models that are already loaded are not loaded again."""
    folder = restored(Path(path).absolute())
    detector = load_detector(str(path), folder if folder.exists() else model_folder(str(path)))
    borrower = next((member for member in detector.members if isinstance(member, LanguageModel)), None)
    if base_model is not None and borrower is None:
        raise TracekitError(f"{path} has no language model, so it cannot share a base model.")
    with _loading:
        members = [_shared(member, base_model if member is borrower else None, threads) for member in detector.members]
    return replace(detector, members=tuple(members))


def _shared(member: Member, base_model: Any, threads: int) -> Member:
    identity = (member.own_fingerprint, member.config) if isinstance(member, TextModel) else member.fingerprint
    key = member.name, member.kind, identity, id(base_model), threads
    if (loaded := _loaded.get(key)) is not None:
        return loaded
    if isinstance(member, LanguageModel):
        member.resident, member.threads = base_model, threads
    # The first call loads the model and is slow, so it is made now and not in a turn.
    member.ask_next(Moment("hello", "hello", _read=lambda *_: np.zeros(0, np.float32)), None)
    _loaded[key] = member
    return member
