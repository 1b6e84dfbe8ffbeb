"""A detector's text mode for a framework that has only two waits and does not tell the turn's timing."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from tracekit.detectors.combiner import TEXT_AGE, speech_features, speech_timings, text_age_feature
from tracekit.detectors.detector import Detector
from tracekit.policy import NO_ANSWER, Policy
from tracekit.traces import Span

# The extremes of ordinary speech.
WORD_MS = (200, 600)
PAUSE_MS = (200, 2000)
FEWEST_WORDS_PER_PAUSE = 3
TEXT_AGE_MS = (0, 60_000)
# Finished turns, as the members' answer and the number of words, for which the two steps are chosen.
TYPICAL_ENDS = tuple(product((0.3, 0.5, 0.7, 0.9), (3, 6, 12, 24)))


def two_step_policy(detector: Detector, policy: Policy) -> Policy:
    """A policy with one threshold that never waits less than the detector's text `policy` does.

    Of a graded policy it keeps the timeout, and the one point that gives typical ends the shortest mean wait.
    """
    if not policy.waits:
        return policy
    names = [member.name for member in detector.members]
    ends = np.array(
        [least_probability(detector, dict.fromkeys(names, answer), count) for answer, count in TYPICAL_ENDS]
    )
    candidates = [
        Policy(threshold, int(np.minimum(policy.detector_wait_ms(threshold), policy.timeout_ms)), policy.timeout_ms)
        for threshold, _ in policy.waits
    ]
    return min(candidates, key=lambda each: np.where(ends > each.threshold, each.delay_ms, each.timeout_ms).mean())


def least_probability(detector: Detector, answers: Mapping[str, float | None], word_count: int) -> float:
    """The lowest probability that the text mode gives for these answers, over the timings of ordinary speech.

    Args:
        detector: A tuned detector.
        answers: By member, its answer for the text. The result is 0 if a text member has none.
        word_count: The words in the turn.
    """
    timings, ages_ms = zip(*product(_extreme_timings(max(1, word_count)), TEXT_AGE_MS), strict=True)
    timing = speech_features(timings) | {TEXT_AGE: text_age_feature(np.array(ages_ms))}
    known = {name: NO_ANSWER if answer is None else answer for name, answer in answers.items()}
    return max(0.0, float(np.min(detector.probability("text", detector.modes["text"].combiner, known, timing))))


def _extreme_timings(word_count: int) -> Iterator[tuple[float, ...]]:
    """The speech timing of that many words: quick or slow, with no, one or many pauses, early or late in the turn."""
    pause_counts = {0, min(1, word_count - 1), word_count // FEWEST_WORDS_PER_PAUSE}
    for word_ms, pause_ms, pauses in product(WORD_MS, PAUSE_MS, pause_counts):
        stretches = [word_count - pauses] + [1] * pauses
        for lengths in (stretches, stretches[::-1]):
            speech, start_ms = [], 0
            for length in lengths:
                speech.append(Span(start_ms, start_ms + length * word_ms))
                start_ms = speech[-1].end_ms + pause_ms
            *_, last = speech_timings(speech)
            yield last
