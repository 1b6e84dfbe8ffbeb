"""The trivial detectors that every score stands beside."""

import numpy as np

from tracekit.detectors.base import Detector
from tracekit.scoring.timeline import Timeline, Track
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.text import ends_sentence

BASELINES = ("timer", "punctuation", "word-count")
LONG_TURN_WORDS = 25


class Baseline(Detector):
    def track(self, timeline: Timeline, cache: ProbabilityCache) -> Track:
        if self.name == "punctuation":
            ends = np.array([ends_sentence(raw) for raw in timeline.raw], np.float64)
            return timeline.track(ends[timeline.reading], timeline.raw)
        if self.name == "word-count":
            return timeline.track(np.minimum(timeline.reading_words / LONG_TURN_WORDS, 1)[timeline.reading])
        return timeline.track(np.zeros(len(timeline.reading)))  # The timer never fires, so only its wait counts.
