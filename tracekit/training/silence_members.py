"""Train the two members that learn from a run's pauses and ends: the audio head and the last words."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.audio.vad import FRAME_MS
from tracekit.detectors.audio import ENCODER_FILES, HEAD_FILE, AudioHead
from tracekit.detectors.last_words import WEIGHTS_FILE, LastWords, word_features, word_probabilities
from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.models.speech_encoder import WINDOW_MS, SpeechEncoder
from tracekit.scoring.evaluation import Evaluation
from tracekit.scoring.questions import AUDIO_BATCH
from tracekit.scoring.seen_turns import seen_turns
from tracekit.scoring.tuning import FITTED_AT_MS, FOLDS
from tracekit.training.held_out import speaker_folds, store_held_out
from tracekit.util.files import write_json
from tracekit.util.log_odds import sigmoid
from tracekit.util.machine import on_all_cores
from tracekit.util.progress import progress
from tracekit.util.regression import LinearModel, fit_logistic

MOST_AUDIO_ROWS = 20_000  # The most that one head is fitted on, as each row has thousands of features.
MOST_AUDIO_PENALTY = 3000
WORDS_PENALTY = 10.0
FEWEST_USES = 3  # A rarer word or phrase gets no weight, so the folder tells nothing of what one person once said.


def _by_folds(
    evaluation: Evaluation,
    member: Member,
    turns: np.ndarray,
    answer: Callable[[np.ndarray, np.ndarray], np.ndarray],
    folder: Path,
) -> None:
    """Record that the member was trained on `turns`, and store its held-out answers there.

    `answer(fitting, asked)` fits on the first mask of turns, and answers the questions of the second.
    """
    turn, fold = evaluation.questions.times(member)[0], speaker_folds(evaluation, turns, FOLDS)
    answers = np.full(len(turn), np.nan)
    for number in np.unique(fold[turns]):
        asked = turns & (fold == number)
        answers[asked[turn]] = answer(turns & ~asked, asked)
    store_held_out(evaluation, member, answers, folder.with_suffix(".parquet"))
    member.trained_on = seen_turns(evaluation.timeline.traces_of(turns), evaluation.run.cache)


def train_audio_head(evaluation: Evaluation, encoder_folder: Path, folder: Path) -> AudioHead:
    """Train on the silences of the turns with audio outside the test split. The member's files go into `folder`."""
    member, questions, timeline = AudioHead("audio", folder), evaluation.questions, evaluation.timeline
    turns = questions.has_audio & (evaluation.side != "test")
    turn, time_ms = questions.times(member)
    is_end = timeline.silences.is_end[timeline.silences.length_ms >= member.asked_after_ms][turns[turn]]
    turn, time_ms = turn[turns[turn]], time_ms[turns[turn]]
    encoder = SpeechEncoder(encoder_folder)
    features, is_whole = np.empty((len(turn), encoder.size), np.float16), np.empty(len(turn), bool)

    def listen(asked: tuple[int, Moment]) -> None:
        row, moment = asked
        features[row] = encoder.features(moment.last_speech(WINDOW_MS))
        # A recording that stops within the speech ends more abruptly than a live turn does, so it is left out.
        start_ms = moment.time_ms - member.asked_after_ms
        after = questions.read_audio(timeline.traces[turn[row]], start_ms, start_ms + FRAME_MS)
        is_whole[row] = len(after) == FRAME_MS * SAMPLES_PER_MS

    with progress("Listening", len(turn)) as advance:
        for start in range(0, len(turn), AUDIO_BATCH):
            rows = range(start, min(start + AUDIO_BATCH, len(turn)))
            on_all_cores(listen, [(row, questions.moment(int(turn[row]), int(time_ms[row]))) for row in rows])
            advance(len(rows))
    # If most recordings stop within the speech, too few other ends are left, so all are used.
    if (is_whole & is_end).sum() < is_end.sum() / 2:
        is_whole[:] = True

    def fit(fitting: np.ndarray) -> LinearModel:
        rows = np.flatnonzero(fitting[turn] & is_whole)
        rows = rows[:: max(1, -(-len(rows) // MOST_AUDIO_ROWS))]
        if len(set(is_end[rows])) < 2:
            return LinearModel(np.zeros(encoder.size, np.float32), 0.0)
        return fit_logistic(features[rows].astype(np.float32), is_end[rows], min(len(rows), MOST_AUDIO_PENALTY))

    folder.mkdir()
    for name in ENCODER_FILES:
        shutil.copyfile(encoder_folder / name, folder / name)
    head = fit(turns)
    write_json(folder / HEAD_FILE, {"bias": head.bias, "weights": head.weights.tolist()})
    _by_folds(
        evaluation, member, turns, lambda fitting, asked: sigmoid(fit(fitting).log_odds(features[asked[turn]])), folder
    )
    return member


def train_last_words(evaluation: Evaluation, folder: Path) -> LastWords:
    """Train on the texts that stood in the silences of the turns outside the test split."""
    from scipy.sparse import csr_matrix
    from sklearn.linear_model import LogisticRegression

    member, timeline = LastWords("last-words", folder), evaluation.timeline
    turns, silences = timeline.knows_pauses & (evaluation.side != "test"), timeline.silences
    samples = set()
    for quiet_ms in FITTED_AT_MS:
        lasting = np.flatnonzero(
            timeline.silences_of(turns) & (silences.is_pause | silences.is_end) & (silences.length_ms >= quiet_ms)
        )
        readings = timeline.reading_at(silences.turn[lasting], silences.start_ms[lasting] + quiet_ms)
        samples |= set(zip(lasting[readings >= 0].tolist(), readings[readings >= 0].tolist(), strict=True))
    silence, reading = np.array(sorted(samples), np.int64).reshape(-1, 2).T
    features = np.array(list(map(word_features, timeline.normalized)), np.int64)

    def fit(fitting: np.ndarray) -> tuple[dict[int, float], float]:
        chosen = fitting[silences.turn[silence]]
        if len(set(labels := silences.is_end[silence[chosen]])) < 2:
            return {}, 0.0
        rows = features[reading[chosen]]
        keys, column, uses = np.unique(rows.ravel(), return_inverse=True, return_counts=True)
        row = np.repeat(np.arange(len(rows)), rows.shape[1])
        matrix = csr_matrix(((uses >= FEWEST_USES)[column].astype(float), (row, column)))
        regression = LogisticRegression(C=1 / WORDS_PENALTY, max_iter=300).fit(matrix, labels)
        weights = zip(keys.tolist(), regression.coef_[0].round(4).tolist(), strict=True)
        return {key: weight for key, weight in weights if weight}, float(regression.intercept_[0])

    folder.mkdir()
    weights, bias = fit(turns)
    write_json(folder / WEIGHTS_FILE, {"bias": bias, "weights": weights})

    def answer(fitting: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return word_probabilities(features[asked[timeline.reading_turn]].tolist(), *fit(fitting))

    _by_folds(evaluation, member, turns, answer, folder)
    return member
