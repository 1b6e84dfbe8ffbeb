"""Keep the words of a turn that was committed on an interim from coming back in the next turn."""

from rapidfuzz.distance import Levenshtein

from tracekit.text import word_ends, words

REMEMBERED_MS = 3000  # A recognizer that has said nothing of a segment for this long has dropped it.


class CommittedInterim:
    """An open segment whose words have already been used. The recognizer does not know that, and sends them again."""

    def __init__(self, text: str, time_ms: float) -> None:
        self._words, self._seen_ms = words(text), time_ms

    def new_part(self, text: str, time_ms: float) -> str | None:
        """What a later interim or final adds to the committed words, or None if it is about another segment."""
        if time_ms - self._seen_ms > REMEMBERED_MS:
            return None
        cuts = [0, *word_ends(text)[: 2 * len(self._words)]]
        edits, cut = min((Levenshtein.distance(self._words, words(text[:cut])), -cut) for cut in cuts)
        if 2 * edits > len(self._words):
            return None
        self._seen_ms = time_ms
        return text[-cut:].strip()
