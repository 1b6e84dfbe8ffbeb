"""What the Recorder and `import` must agree on. docs/formats.md describes the files."""

FORMAT = "tracekit-call"
FORMAT_VERSION = 1
LOG_SUFFIX = ".call.jsonl"
SOUND_SUFFIX = ".call.wav"
MAX_CALL_MS = 24 * 3_600_000  # A WAV file cannot hold much more.
