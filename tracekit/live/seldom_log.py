"""Logging for faults that would otherwise repeat at every update of every stream."""

import math
import time

from tracekit.util.progress import log

QUIET_S = 60
_logged_at: dict[tuple[str, str], float] = {}


def log_seldom(level: int, template: str, subject: str, *details: object) -> None:
    """Log a message, unless this template was logged about this subject within the last minute."""
    now = time.monotonic()
    if now - _logged_at.get((template, subject), -math.inf) >= QUIET_S:
        _logged_at[template, subject] = now
        log.log(level, template, subject, *details)
