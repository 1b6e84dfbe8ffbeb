"""How many CPU cores are available."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_cores() -> int:
    """The cores that this process may use, which under a scheduler are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The result for each item, from a thread on each core.

    Each thread takes a run of neighbouring items, so that what they share, such as a recording, is loaded about once.
    """
    if len(items) <= 1:
        return list(map(work, items))
    length = -(-len(items) // count_cores())
    runs = [items[start : start + length] for start in range(0, len(items), length)]
    with ThreadPoolExecutor(len(runs)) as threads:
        return [result for results in threads.map(lambda run: list(map(work, run)), runs) for result in results]
