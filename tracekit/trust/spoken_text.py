"""How the text of one turn grew over time, in spoken words."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from rapidfuzz.distance import LCSseq, Levenshtein

from tracekit.spoken import spoken_form
from tracekit.traces import Trace

COMPARED_LETTERS = 200  # Only this much of a long text is compared, to find where it stops in the final.
SHIFT_LETTERS = 12  # Revisions rarely move that place further than this.


class SpokenText:
    """A turn's partials and final in comparison form. Only the texts that are asked for are converted."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._partials = trace, trace.partials
        self._forms: dict[str, list[str]] = {}
        self.final = self.form(trace.final)
        # Whisper in a replay has heard all the audio up to a partial's time. Any other recognizer may lag.
        self.may_lag = trace.stream_start_ms is None

    def form(self, raw: str) -> list[str]:
        if raw not in self._forms:
            self._forms[raw] = spoken_form(raw, self._trace.language)
        return self._forms[raw]

    def at(self, time_ms: int) -> list[str]:
        """The newest partial at that time. Before the first partial it is empty."""
        count = bisect_left(self._partials, (time_ms + 1,))
        return self.form(self._partials[count - 1].text) if count else []

    def having_heard(self, time_ms: int, lag_ms: int) -> list[str] | None:
        """The first partial that covers the audio up to that time, or None if the partials stop before it."""
        index = bisect_left(self._partials, (time_ms + lag_ms,))
        return self.form(self._partials[index].text) if index < len(self._partials) else None

    @cached_property
    def first_text_ms(self) -> int | None:
        """When the first partial with any text arrived."""
        return next((partial.time_ms for partial in self._partials if partial.text.strip()), None)

    def first_with(self, tokens: int) -> int | None:
        """When the partials came to have that many tokens for good, or None if the last one has fewer."""
        index = bisect_right(self._partials, tokens - 1, key=lambda partial: len(self.form(partial.text)))
        return self._partials[index].time_ms if index < len(self._partials) else None

    def kept_tokens(self, said: Sequence[str]) -> int:
        """How many of a partial's tokens the final has, in the same order."""
        return LCSseq.similarity(said, self.final)

    def rest_after(self, said: Sequence[str]) -> list[str]:
        """What the final goes on with after the place where a partial stops. Words that it revises are not part of it.

        The two are aligned by their letters, since "P-O-W-E-L-L" and "Powell" reach equally far.
        """
        final = self.final
        if said == final[: len(said)]:
            return final[len(said) :]
        letters, whole = "".join(said), "".join(final)
        start = max(0, min(len(letters), len(whole)) - COMPARED_LETTERS)
        offsets = [0, *accumulate(map(len, final))]
        first, last = (bisect_left(offsets, len(letters) + shift) for shift in (-SHIFT_LETTERS, SHIFT_LETTERS))
        end = min(
            range(max(0, first - 1), min(last, len(final)) + 1),
            key=lambda end: (Levenshtein.distance(letters[start:], whole[start : offsets[end]]), -end),
        )
        return final[end:]

    def ends_as_final(self, said: Sequence[str]) -> bool:
        """Whether a partial already reaches the final's last word."""
        final = self.final
        return bool(final) and (said[: len(final)] == final or (said[-1:] == final[-1:] and not self.rest_after(said)))


def size(tokens: Sequence[str]) -> int:
    """Roughly how long a text takes to say, in letters. A digit and a Chinese character count as three."""
    text = "".join(tokens)
    return len(text.encode(errors="replace")) + 2 * sum(map(str.isdigit, tokens))


def share_within(part: Sequence[str], whole: Sequence[str]) -> float:
    """The share of the letters of `part` that `whole` has too, in the same order."""
    letters = "".join(part)
    return LCSseq.similarity(letters, "".join(whole)) / max(1, len(letters))
