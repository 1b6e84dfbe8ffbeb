"""Store a member's answers on its own training turns, as given by models that had not met the speaker."""

from pathlib import Path

import numpy as np

from tracekit.detectors.member import Member
from tracekit.scoring.evaluation import Evaluation
from tracekit.scoring.tuning import deal_folds
from tracekit.storage.probability_cache import StoredAnswers


def speaker_folds(evaluation: Evaluation, turns: np.ndarray, count: int) -> np.ndarray:
    """A fold for each turn of the timeline, so that the chosen `turns` are spread evenly and no speaker is split."""
    return deal_folds(evaluation.group, turns.astype(float), count)


def store_held_out(evaluation: Evaluation, member: Member, answers: np.ndarray, path: Path) -> None:
    """Give the member these answers, which are NaN where there are none, in addition to any that it has."""
    earlier = StoredAnswers.read(member.held_out_file) if member.held_out_file else StoredAnswers()
    earlier.updated(evaluation.questions.held_out_keys(member), answers).write(path)
    member.held_out_file = path
