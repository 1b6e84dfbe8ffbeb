"""One turn's text as a framework's recognizer sends it, and whether more of it is still to come."""

import math

from tracekit.text import join

SHORTEST_CLOSING_GAP_MS = 200  # No recognizer closes a segment at a shorter gap.
HANGOVER_MS = 150  # The voice detector may go on hearing speech for this long after the last word.
FINAL_WAIT_MS = 1000  # How long after the speech a streaming recognizer's final may come.
BATCH_FINAL_WAIT_MS = 2000  # One that sends no interims begins its work only when the speech is over.


class Transcript:
    """Times are milliseconds on the call's clock.

    Attributes:
        finals: The turn's final segments, joined.
        interim: The open segment, which the recognizer may still change.
        stated_wait_ms: How late the recognizer's finals come at worst, if that is known.
    """

    def __init__(self) -> None:
        self.stated_wait_ms: float | None = None
        self._sends_interims = False
        self.clear()

    def clear(self) -> None:
        """Start the next turn."""
        self.finals = self.interim = ""
        self._interim_ms = self._early_final_ms = -math.inf
        self._untranscribed_ms: list[float] = []  # The ends of the stretches of speech that no final has covered.

    @property
    def text(self) -> str:
        return join(self.finals, self.interim)

    @property
    def _final_wait_ms(self) -> float:
        if self.stated_wait_ms is not None:
            return max(self.stated_wait_ms, FINAL_WAIT_MS)
        return FINAL_WAIT_MS if self._sends_interims else BATCH_FINAL_WAIT_MS

    def speech_began(self, time_ms: float) -> None:
        if self._untranscribed_ms and time_ms - self._untranscribed_ms[-1] < SHORTEST_CLOSING_GAP_MS:
            self._untranscribed_ms.pop()

    def speech_ended(self, time_ms: float) -> None:
        if time_ms - self._early_final_ms > HANGOVER_MS:
            self._untranscribed_ms.append(time_ms)

    def add_interim(self, time_ms: float, text: str) -> None:
        self._sends_interims = True
        if text.strip() != self.interim:
            self.interim, self._interim_ms = text.strip(), time_ms

    def add_final(self, time_ms: float, text: str, covers_all_speech: bool) -> None:
        """Close the open segment. `covers_all_speech` is true if the recognizer says that nothing else is to come."""
        self.finals, self.interim = join(self.finals, text.strip()), ""
        recent_ms = [end_ms for end_ms in self._untranscribed_ms if time_ms - end_ms <= self._final_wait_ms]
        if covers_all_speech or not recent_ms:
            self._early_final_ms = time_ms
        # Without interims, nothing shows that a further segment is under way. So a final counts for one stretch only.
        self._untranscribed_ms = [] if covers_all_speech or self._sends_interims else recent_ms[1:]

    def is_complete(self, time_ms: float, timeout_ms: float) -> bool:
        """Whether no final is to be expected any more.

        An interim may be retracted without a word, and a cough gets no final, so the wait for one is limited. A turn
        that has no final at all waits for at least the policy's `timeout_ms`, as nothing could be answered sooner.
        """
        last_sign_ms = max([self._interim_ms if self.interim else -math.inf, *self._untranscribed_ms[-1:]])
        return time_ms - last_sign_ms >= max(self._final_wait_ms, 0 if self.finals else timeout_ms)
