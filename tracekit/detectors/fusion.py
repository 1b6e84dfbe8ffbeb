"""Several detectors as one: a logistic regression over their log odds and how long the text has stood."""

from collections.abc import Sequence

import numpy as np

from tracekit.defaults import DELAY_MS
from tracekit.detectors.base import Detector
from tracekit.errors import TracekitError
from tracekit.scoring.timeline import NO_ANSWER, Timeline, Track, newest, pick, stamp
from tracekit.util.files import digest
from tracekit.util.log_odds import fit_logistic, logit, sigmoid

FITTED_AT_MS = (DELAY_MS, 400, 600, 800)  # Into a silence: where policies decide.
STOOD_CAP_MS = 1000


class Fusion(Detector):
    def __init__(self, name: str, members: Sequence[Detector]) -> None:
        super().__init__(name)
        self.members = members

    def fuse(self, timeline: Timeline, tracks: Sequence[Track], fitting: np.ndarray) -> Track:
        """Fitted on the silences of the `fitting` turns, to tell ends from pauses."""
        changed = timeline.changes()
        changed_turn, changed_ms = timeline.turn[changed], timeline.time_ms[changed]
        sources = [(track.turn, track.time_ms) for track in tracks] + [(timeline.turn, timeline.time_ms)]
        turn, time_ms = map(np.concatenate, zip(*sources, strict=True))
        first = np.unique(stamp(turn, time_ms), return_index=True)[1]
        turn, time_ms = turn[first], time_ms[first]
        answers = np.column_stack([track.at(turn, time_ms) for track in tracks])
        stood_ms = time_ms - pick(changed_ms, newest(changed_turn, changed_ms, turn, time_ms), np.nan)
        # Clipped, so that a member that only says 0 or 1 does not drown the others.
        features = np.column_stack(
            [
                np.clip(logit(answers), -7, 7),
                np.minimum(np.nan_to_num(stood_ms), STOOD_CAP_MS) / STOOD_CAP_MS,
                np.ones(len(turn)),
            ]
        )
        is_answered = (answers != NO_ANSWER).all(axis=1)

        silences, rows, labels = timeline.timed_silences(fitting), [], []
        for quiet_ms in FITTED_AT_MS:
            lasting = silences.where((silences.is_pause | silences.is_end) & (silences.length_ms > quiet_ms))
            row = newest(turn, time_ms, lasting.turn, lasting.start_ms + quiet_ms)
            usable = pick(is_answered, row, False)
            rows += row[usable].tolist()
            labels += lasting.is_end[usable].tolist()
        if len(set(labels)) < 2:
            raise TracekitError(
                f"{self.name} is fitted on pauses and ends outside the test turns, and there are too few."
            )
        weights = fit_logistic(features[rows], np.array(labels), penalty=1.0)
        self.fingerprint = digest([member.fingerprint for member in self.members], weights.round(4).tolist())
        return Track(turn, time_ms, np.where(is_answered, sigmoid(features @ weights), NO_ANSWER))
