"""An event loop on which computing takes no time, so that what happens on it does not depend on the machine's load."""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Any
from unittest.mock import patch


class _SkippingSelector(selectors.DefaultSelector):
    """Moves its clock to the next timer where it would otherwise sleep."""

    now = 0.0

    def select(self, timeout: float | None = None) -> list:
        ready = super().select(None if timeout is None else 0)
        if not ready:
            self.now += timeout or 0
        return ready


class _SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._skipping = _SkippingSelector()
        super().__init__(self._skipping)

    def time(self) -> float:
        return self._skipping.now

    def run_in_executor(self, executor: Any, work: Callable[..., Any], *arguments: Any) -> asyncio.Future:
        """Do the work at once, as the clock would run away from a thread."""
        future = self.create_future()
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def run_simulated(main: Coroutine) -> Any:
    """As `asyncio.run`."""
    with asyncio.Runner(loop_factory=_SimulatedLoop) as runner:
        return runner.run(main)


def _stamp_pipecat_frames(patches: ExitStack) -> None:
    """These frames keep the `time.time` that there was when Pipecat was imported."""
    from pipecat.frames import frames

    def stamp(frame: Any) -> None:
        frames.SystemFrame.__post_init__(frame)
        frame.timestamp = time.time()

    for kind in (frames.VADUserStartedSpeakingFrame, frames.VADUserStoppedSpeakingFrame):
        patches.enter_context(patch.object(kind, "__post_init__", stamp))


async def on_loop_time(main: Coroutine) -> Any:
    """Await `main` on a simulated loop while the `time` module follows it, as the frameworks' own timers need."""
    loop_time = asyncio.get_running_loop().time
    monotonic_s, unix_s = time.monotonic() - loop_time(), time.time() - loop_time()
    clocks = {
        "monotonic": lambda: monotonic_s + loop_time(),
        "monotonic_ns": lambda: round((monotonic_s + loop_time()) * 1e9),
        "perf_counter": lambda: monotonic_s + loop_time(),
        "time": lambda: unix_s + loop_time(),
    }
    with ExitStack() as patches:
        with suppress(ImportError):
            _stamp_pipecat_frames(patches)
        patches.enter_context(patch.multiple(time, **clocks))
        return await main
