"""Defaults and limits that the command line and the Python API share. Imports nothing, so `--help` is quick."""

RUN = "run"
CORPUS = "corpora"
WHISPER = "openai/whisper-tiny"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPEECH_ENCODER = WHISPER

STEP_MS = 300
TAIL_MS = 1000
WITHIN = 2
CLEAN_SHARE = 0.5
THRESHOLD = 0.2
BUDGET = 0.05  # The share of pauses that a tuned policy may cut off.
DELAY_MS = 200  # The quiet that the gated counts wait for, and the shortest gap that is a pause.
TIMEOUT_MS = 1500
LONGEST_PAUSE_MS = 5000

MAX_TURN_MS = 30 * 60_000
MAX_TEXT_CHARS = 100_000
MAX_LINE_CHARS = 16_000_000
