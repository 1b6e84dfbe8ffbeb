"""Progress and notices, on stderr. Notices go through the `tracekit` logger."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("tracekit")
LOG_EVERY_S = 10


@contextmanager
def progress(what: str, total: int, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function that reports finished work, which may be part of an item.

    Progress is a bar on a terminal and occasional lines in a log.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(what, total=total)
            bar.update(task, completed=done + 1e-6)  # Parts may add up to just under a whole.
            yield lambda count: bar.advance(task, count)
        return

    first, started = float(total), 0.0  # Measure the rate from the first result, to leave out loading time.
    next_line = time.monotonic() + LOG_EVERY_S / 2

    def advance(count: float) -> None:
        nonlocal done, next_line, first, started
        done, now = done + count, time.monotonic()
        if not started:
            first, started = done, now
        elif now >= max(next_line, started + 1) and first < done and round(done, 2) < total:
            left = timedelta(seconds=round((now - started) * (total - done) / (done - first)))
            log.info("%s: %.10g of %d, %s left", what, round(done, 2), total, left)
            next_line = now + LOG_EVERY_S

    yield advance
