"""The trivial members that every score stands beside. The third baseline, the timer, has no member at all."""

from collections.abc import Hashable, Sequence

from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.text import ends_sentence, split_words

LONG_TURN_WORDS = 25


class Punctuation(Member):
    kind, is_instant = "punctuation", True

    def predict(self, moments: Sequence[Moment]) -> list[float]:
        return [ends_sentence(moment.raw_text) for moment in moments]


class WordCount(Member):
    kind, is_instant = "word-count", True

    def question(self, moment: Moment) -> Hashable:
        return moment.text

    def predict(self, moments: Sequence[Moment]) -> list[float]:
        return [min(len(split_words(moment.text)) / LONG_TURN_WORDS, 1) for moment in moments]
