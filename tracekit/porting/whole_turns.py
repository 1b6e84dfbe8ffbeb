"""Test vectors for whole turns: what the Endpointer asks, and when it ends the turn."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from tracekit.audio.vad import FRAME, FRAME_MS
from tracekit.detectors.detector import Detector
from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.live.endpointer import Endpointer
from tracekit.porting.examples import Recording, recordings


class _Logged(Member):
    """Answers as `member` does, and adds each answer to `answers`."""

    is_instant = True  # So that it is asked on the caller's thread, and a busy machine cannot change the result.

    def __init__(self, member: Member, answers: list[dict[str, Any]]) -> None:
        super().__init__(member.name)
        self.input, self.asked_after_ms = member.input, member.asked_after_ms
        self._member, self._answers, self._state = member, answers, None

    def question(self, moment: Moment) -> Hashable:
        return self._member.question(moment)

    def predict(self, moments: Sequence[Moment]) -> list[float]:
        (moment,) = moments
        probability, self._state = self._member.ask_next(moment, self._state)
        self._answers.append({"member": self.name, "time_ms": moment.time_ms, "probability": probability})
        return [probability]


def turn_vectors(detector: Detector) -> list[dict[str, Any]]:
    """Turns with audio and text, with audio alone and with text alone."""
    first, second = recordings()
    language = min(detector.modes[detector.inputs].by_language, default=None)
    return [
        _played(detector, first, "text,audio", None),
        _played(detector, second, "text,audio", language),
        _played(detector, second, "audio", None),
        _played(detector, first, "text", None),
    ]


def _played(detector: Detector, recording: Recording, given: str, language: str | None) -> dict[str, Any]:
    answers: list[dict[str, Any]] = []
    endpointer = Endpointer(replace(detector, members=tuple(_Logged(each, answers) for each in detector.members)))
    endpointer.reset(recording.context, language)
    partials, frames = recording.partials if "text" in given else {}, recording.pcm.reshape(-1, FRAME)
    for frame in count():
        has_run_out = frame >= len(frames)
        if "audio" in given:
            time_ms = (frame + 1) * FRAME_MS
            samples = np.zeros(FRAME, np.int16) if has_run_out else frames[frame]
            decision = endpointer.feed(samples, partials.get(time_ms))
        else:
            time_ms = frame * FRAME_MS
            decision = endpointer.update(time_ms, partials.get(time_ms), not has_run_out and recording.speaking[frame])
        if decision.ended:
            break
    return {
        "recording": recording.name,
        "has_audio": "audio" in given,
        "context": [message._asdict() for message in recording.context],
        "language": language,
        "partials": [{"time_ms": arrival_ms, "text": text} for arrival_ms, text in partials.items()],
        "answers": answers,
        "end_ms": time_ms,
        "reason": decision.reason,
    }
