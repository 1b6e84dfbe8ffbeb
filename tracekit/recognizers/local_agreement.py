"""Stable text for recognizers that provide none: the words on which two partials in a row agree."""

from itertools import pairwise

from rapidfuzz.distance import Levenshtein

from tracekit.text import join, normalize, shared_prefix, word_ends

ALIGN_WORDS = 12
ALIGN_SLACK = 3


class LocalAgreement:
    """The stable text of one turn. Give it each partial in order."""

    def __init__(self) -> None:
        self.text = ""
        self._committed: list[str] = []
        self._shift = 0  # How many more words the committed part has in the newest partial than in `text`.
        self._newest = ""
        self._words: list[str] = []
        self._ends: list[int] = []

    def after(self, recognizer: object, partial: str) -> str:
        """The stable text after a partial: the recognizer's own `stable_text` if it has one, otherwise `update`'s."""
        own = getattr(recognizer, "stable_text", None)
        return self.update(partial) if own is None else own

    def update(self, partial: str) -> str:
        """The stable text after this partial. It only ever grows."""
        previous = self._words
        self._split(partial)
        agreed = shared_prefix(previous, self._words)
        start = self._resume_at()
        if agreed > start:
            offset = self._ends[start - 1] if start else 0
            self.text = join(self.text, partial[offset : self._ends[agreed - 1]])
            self._committed += self._words[start:agreed]
            self._shift = agreed - len(self._committed)
        return self.text

    def _split(self, partial: str) -> None:
        """Split only what changed, so that a step late in a long turn costs what an early one does."""
        kept = len(self._ends)
        while kept and not partial.startswith(self._newest[: self._ends[kept - 1]]):
            kept -= 1
        kept = max(0, kept - 1)
        offset = self._ends[kept - 1] if kept else 0
        ends = [offset + end for end in word_ends(partial[offset:])]
        self._words = self._words[:kept] + [normalize(partial[a:b]) for a, b in pairwise([offset, *ends])]
        self._newest, self._ends = partial, self._ends[:kept] + ends

    def _resume_at(self) -> int:
        """Where the committed words end in the newest partial, which may have respelled them."""
        expected, tail = len(self._committed) + self._shift, self._committed[-ALIGN_WORDS:]
        first = max(0, expected - len(tail))
        candidates = range(max(first, expected - ALIGN_SLACK), expected + ALIGN_SLACK + 1)
        return min(
            candidates, key=lambda end: (Levenshtein.distance(tail, self._words[first:end]), abs(end - expected))
        )
