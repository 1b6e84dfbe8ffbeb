"""Find a recognizer by the name given to `--recognizer`."""

from tracekit.errors import TracekitError
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.util.plugins import load_plugin

# Each path names a function from ReplaySettings to a RecognizerSpec. A key that ends in a colon is a prefix.
RECOGNIZERS = {
    "whisper": "tracekit.recognizers.whisper.exact:make_spec",
    "whisper-fast": "tracekit.recognizers.whisper.fast.recognizer:make_spec",
    "pocketsphinx": "tracekit.recognizers.sphinx:make_spec",
    "command:": "tracekit.recognizers.command:make_spec",
    "livekit:": "tracekit.recognizers.livekit:make_spec",
}
PYTHON_CLASS = "tracekit.recognizers.python_class:make_spec"  # For any other name with a colon.
WHISPER_SETTINGS = ("model", "final_model", "beam_size", "prompt", "compute_type")


def find_recognizer(settings: ReplaySettings) -> RecognizerSpec:
    """Check the settings against the recognizer that they name, and download or convert its model if needed."""
    kind, colon, rest = settings.recognizer.partition(":")
    if not (rest.strip() if colon else kind in RECOGNIZERS):
        raise TracekitError(
            f"No recognizer {settings.recognizer!r}. Choose whisper, whisper-fast, pocketsphinx, "
            "module:Class, 'command:PROGRAM ARGS' or livekit:PROVIDER."
        )
    if settings.recognizer in ("whisper", "whisper-fast"):
        if settings.options:
            raise TracekitError(f"{kind} takes no --option. Its settings are flags, such as --beam-size.")
    elif given := [n for n in WHISPER_SETTINGS if getattr(settings, n) != getattr(ReplaySettings(), n)]:
        raise TracekitError(f"--{given[0].replace('_', '-')} is for Whisper. Set up {kind} with --option NAME=VALUE.")
    return load_plugin(RECOGNIZERS.get(kind + colon, PYTHON_CLASS))(settings)
