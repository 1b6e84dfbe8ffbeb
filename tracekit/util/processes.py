"""Ending the processes that we started."""

from contextlib import suppress

import psutil


def kill_children(pid: int) -> None:
    """Kill every descendant of a process, such as the program behind a shell script. The process itself lives on."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
