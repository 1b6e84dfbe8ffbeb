"""Detect the language of turns for which neither the user nor the corpus gives one.

A live app is told its language in advance, so detection may use the whole turn without leaking the future.
Whisper often misjudges a short or accented turn, so the main language of the corpus is preferred.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS, mix, read_blocks
from tracekit.audio.vad import find_speech
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.recognizers.whisper.window import LEAD_IN_MS, WINDOW_MS
from tracekit.traces import Clip, Span
from tracekit.util.files import digest

SAMPLED_TURNS = 12
OPENING_BLOCKS = 12  # Only the first two minutes are read, since an uncut recording may last hours.
SURE, RULED_OUT = 0.95, 0.01  # Probabilities at which a turn's own detection overrides the main language.


def _probabilities(recognizer: Any, samples: np.ndarray, speech: Sequence[Span]) -> dict[str, float]:
    start_ms = max(0, speech[0].start_ms - LEAD_IN_MS) if speech else 0
    return recognizer.language_probabilities(samples[start_ms * SAMPLES_PER_MS :][: WINDOW_MS * SAMPLES_PER_MS])


def sample_turns(turns: Sequence[Turn]) -> list[Turn]:
    """A repeatable sample of the turns, on which to detect the main language."""
    present = [turn for turn in turns if not turn.problem and Path(turn.audio.path).is_file()]
    # Ordered by a hash of the file's size, so that neither the files' names nor their order matter.
    present.sort(key=lambda turn: digest(Path(turn.audio.path).stat().st_size, turn.audio[1:]))
    return present[:SAMPLED_TURNS]


def _opening(clip: Clip) -> np.ndarray:
    with closing(read_blocks(clip)) as blocks:
        return mix(np.concatenate(list(islice(blocks, OPENING_BLOCKS))))


def main_language(sample: Sequence[Turn], recognizer: Any) -> str | None:
    """The language that a sample of the corpus is mostly in, if it is twice as likely as the next."""
    totals: dict[str, float] = defaultdict(float)
    for turn in sample:
        with suppress(TracekitError):  # Unreadable audio is reported later, when that turn is replayed.
            if speech := find_speech(samples := _opening(turn.audio)):
                for language, probability in _probabilities(recognizer, samples, speech).items():
                    totals[language] += probability
    ranked = sorted(totals, key=lambda language: -totals[language])
    return ranked[0] if ranked and all(totals[ranked[0]] >= 2 * totals[other] for other in ranked[1:2]) else None


def turn_language(recognizer: Any, samples: np.ndarray, speech: Sequence[Span], main: str | None) -> str:
    """The corpus's main language, unless this turn is clearly in another one."""
    probabilities = _probabilities(recognizer, samples, speech)
    best = max(probabilities, key=lambda language: probabilities[language])
    return main if main and probabilities[best] < SURE and probabilities[main] >= RULED_OUT else best
