"""Decide which members a run has enough data for, and say why."""

from dataclasses import dataclass

import numpy as np

from tracekit.errors import TracekitError
from tracekit.scoring.evaluation import Evaluation
from tracekit.scoring.policy_search import FEWEST_PAUSES_TO_TUNE

FEWEST_PAUSES_FOR_LAST_WORDS = 200


@dataclass(frozen=True, slots=True)
class Parts:
    text: bool
    audio: bool
    last_words: bool
    reasons: list[str]  # Sentences for the user.


def _lack_for_audio(evaluation: Evaluation | None) -> str | None:
    if evaluation is None:
        return "the run has no traces"
    turns = evaluation.questions.has_audio & (evaluation.side != "test")
    if not turns.any():
        return "no turn has both a recording that can be read and known pauses"
    if (pauses := evaluation.timeline.count_pauses(turns)) < FEWEST_PAUSES_TO_TUNE:
        return f"it takes {FEWEST_PAUSES_TO_TUNE} pauses with audio outside the test split, and there are {pauses}"
    if evaluation.splits.by == "none" or len(np.unique(evaluation.group[turns])) < 2:
        return "it takes at least 10 turns, so that some can be held out"
    return None if evaluation.timeline.count_ends(turns) else "no turn with audio has an end"


def choose_parts(evaluation: Evaluation | None, inputs: str | None) -> Parts:
    """Every part of `inputs`, or by default every part that there is enough data for."""
    has_text, has_audio, reasons = inputs != "audio", inputs != "text", []
    if has_audio and (lack := _lack_for_audio(evaluation)):
        if inputs:
            raise TracekitError(f"An audio model cannot be trained: {lack}.")
        has_audio = False
        reasons.append(f"There is no audio model, because {lack}.")
    if evaluation and not has_text and not (is_heard := evaluation.questions.has_audio).all():
        raise TracekitError(
            f"A detector that only listens needs every turn's recording and pauses, and {(~is_heard).sum():,} lack "
            f"them, such as {evaluation.timeline.traces_of(~is_heard)[0].id!r}. Put the recordings back, or leave out "
            "--inputs, so that those turns go by their text."
        )
    pauses = evaluation.timeline.count_pauses(evaluation.side != "test") if evaluation else 0
    has_last_words = (
        has_text
        and pauses >= FEWEST_PAUSES_FOR_LAST_WORDS
        and evaluation is not None
        and evaluation.splits.by != "none"
    )
    if has_audio:
        reasons.append(f"There is an audio model, because the run has recordings and {pauses:,} pauses to learn from.")
    if has_text and pauses and not has_last_words:
        reasons.append(
            f"There is no last-words model, because it takes {FEWEST_PAUSES_FOR_LAST_WORDS} pauses outside the test "
            f"split, and there are {pauses}."
        )
    return Parts(has_text, has_audio, has_last_words, reasons)
