"""How long a call may wait for the models without holding up a live stream."""

import math
import time

LIVE_WAIT_MS = 50  # By default, waiting may put a stream this far behind real time.
LONGEST_WAIT_MS = 1000  # And by default no answer is waited for beyond this.


def _clock_ms() -> float:
    return time.monotonic() * 1000


class WaitBudget:
    """Tracks how far one turn's time runs ahead of the clock.

    A recording that is fed faster than real time gets ahead, and can spend that lead on waiting. So it is given every
    answer, as in `score`. A live stream has no lead, and waits only briefly after each question.

    Args:
        wait_ms: The longest wait for an answer, live or not. None takes the two defaults above.
    """

    def __init__(self, wait_ms: float | None) -> None:
        self._live_ms: float = LIVE_WAIT_MS if wait_ms is None else wait_ms
        self._longest_ms: float = LONGEST_WAIT_MS if wait_ms is None else wait_ms
        self._offset_ms: float | None = None  # The clock minus the stream's time, at the turn's first call.
        self._deadline_ms = -math.inf
        self._began_ms = self._waited_ms = 0.0

    def begin(self, time_ms: float, until_timeout_ms: float, has_asked: bool) -> float:
        """The seconds that the step at `time_ms` may wait. `has_asked` says whether it put a new question."""
        self._began_ms = now_ms = _clock_ms()
        if self._offset_ms is None:
            self._offset_ms = now_ms - time_ms
        if has_asked:
            self._deadline_ms = now_ms + self._longest_ms
        lead_ms = max(time_ms + self._offset_ms - now_ms, -self._waited_ms)  # Only our own waits count against us.
        affordable_ms = max(lead_ms, self._live_ms + min(lead_ms, 0)) if has_asked else lead_ms
        return max(0, min(affordable_ms, self._deadline_ms - now_ms, until_timeout_ms + lead_ms)) / 1000

    def end(self) -> None:
        self._waited_ms += _clock_ms() - self._began_ms
