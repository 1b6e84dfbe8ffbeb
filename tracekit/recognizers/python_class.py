"""`module:Class`: the user's own recognizer, in Python."""

import inspect
from functools import partial
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.recognizers.base import Recognizer, RecognizerSpec, ReplaySettings
from tracekit.util.files import file_digest
from tracekit.util.plugins import load_plugin


def _build(settings: ReplaySettings, worker: int, threads: int) -> Recognizer:
    recognizer = load_plugin(settings.recognizer)(**settings.options)
    if missing := [name for name in ("reset", "feed", "finish") if not callable(getattr(recognizer, name, None))]:
        raise TracekitError(f"{settings.recognizer} has no method {missing[0]}. It needs reset, feed and finish.")
    return recognizer


def make_spec(settings: ReplaySettings) -> RecognizerSpec:
    factory = load_plugin(settings.recognizer)
    if not callable(factory):
        raise TracekitError(f"{settings.recognizer} is no class. Name one with reset, feed and finish.")
    source = getattr(inspect.getmodule(factory), "__file__", None)
    return RecognizerSpec(
        build=partial(_build, settings),
        identity={"code": source and file_digest(Path(source)), "options": settings.options},
        detects_language=hasattr(factory, "language_probabilities"),
        unchecked="the weights, data files and other modules that the plug-in loads",
    )
