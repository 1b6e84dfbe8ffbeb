"""How long an update may wait for the model without making the timeout late."""

import time


class WaitBudget:
    """Tracks how far the stream's time runs ahead of the clock.

    Waiting puts a live stream behind, and that comes off the next wait. A recording that is fed faster than
    real time gets ahead, so it is given every answer, as in `score`.
    """

    def __init__(self, most_ms: float) -> None:
        self._most_ms, self._ahead_ms = most_ms, 0.0
        self._stream_ms: float | None = None
        self._clock_ms = 0.0

    def begin(self, time_ms: float, until_timeout_ms: float) -> float:
        """The seconds that the update at `time_ms` may wait."""
        now_ms = time.monotonic() * 1000
        if self._stream_ms is not None:
            gained_ms = (time_ms - self._stream_ms) - (now_ms - self._clock_ms)
            self._ahead_ms = max(min(self._ahead_ms, 0), self._ahead_ms + gained_ms)  # An idle app is not our delay.
        self._stream_ms, self._clock_ms = time_ms, now_ms
        return max(0, min(self._most_ms, self._most_ms + self._ahead_ms, until_timeout_ms + self._ahead_ms)) / 1000

    def end(self) -> None:
        now_ms = time.monotonic() * 1000
        self._ahead_ms, self._clock_ms = self._ahead_ms - (now_ms - self._clock_ms), now_ms
