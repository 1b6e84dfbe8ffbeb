"""Real speech at chosen times, and a detector whose answers a test can choose by its text."""

from functools import cache

import numpy as np

from tracekit import Endpointer, Policy
from tracekit.audio.decoding import load_audio
from tracekit.audio.vad import find_speech
from tracekit.detectors.detector import Detector, Mode
from tracekit.detectors.member import Member
from tracekit.traces import Clip
from tracekit.util.files import sample_folder

SURE_MS, HALF_SURE_MS, TIMEOUT_MS = 300, 1400, 2500
POLICY = Policy.graded([(0.1, TIMEOUT_MS), (0.5, HALF_SURE_MS), (0.9, SURE_MS)])


class Punctuation(Member):
    """Is sure after a full stop, half sure after a comma, and fails on "boom"."""

    is_instant = True

    def __init__(self):
        super().__init__("punctuation")
        self.moments = []

    def predict(self, moments):
        self.moments += moments
        return [{".": 1, ",": 0.5}.get(each.raw_text[-1], 0) / (each.text != "boom") for each in moments]


def endpointer_of(member, view="text"):
    modes = {"text": Mode(POLICY), member.input: Mode(POLICY)}
    return Endpointer(Detector("test", (member,), modes=modes, view=view))


@cache
def _speech():
    samples = load_audio(Clip(str(sample_folder() / "audio/turn-04.opus")))
    return samples[find_speech(samples)[0].start_ms * 16 :]


def speech_in(spans, length_ms):
    """16 kHz audio with speech from each start to each end, in ms."""
    samples = np.zeros(16 * length_ms, np.float32)
    for start_ms, end_ms in spans:
        samples[16 * start_ms : 16 * end_ms] = _speech()[: 16 * (end_ms - start_ms)]
    return samples
