"""The one thread of a process that writes all of its calls, so that no call waits for the disk."""

import atexit
import os
import threading
import time
from collections import deque
from contextlib import suppress

from tracekit.errors import one_line
from tracekit.live.recording.call_log import CallLog, End, Item

WRITE_EVERY_S = 0.2
MAX_WAITING_BYTES = 64_000_000  # For all calls together. It is about half an hour of one call's sound.
ITEM_BYTES = 400  # What an item takes in memory beside its text or sound.
EXIT_WAIT_S = 3  # How long a process that is exiting waits for a slow disk.


class Writer:
    """Takes items from any thread, and passes them to their CallLog in order."""

    def __init__(self) -> None:
        self._start_afresh()
        atexit.register(self._end_all)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lambda: self._computing.acquire(),
                after_in_parent=lambda: self._computing.release(),
                after_in_child=self._start_afresh,
            )

    def _start_afresh(self) -> None:
        """Also run in a forked child, which has no thread and must leave its parent's calls to the parent."""
        self._waiting: deque[tuple[CallLog, Item, int] | threading.Event] = deque()
        self._waiting_bytes = 0
        self._open: set[CallLog] = set()
        self._thread: threading.Thread | None = None
        self._hurry = threading.Event()
        self._lock = threading.RLock()  # A signal handler may close a call while its thread is in `send`.
        self._computing = threading.Lock()  # A fork inside the voice detector could copy a lock that it holds.

    def send(self, log: CallLog, item: Item, size: int) -> None:
        """Queue an item whose text or sound takes `size` bytes.

        If too much is waiting, the call's recording stops. To skip items and go on would make up pauses.
        """
        if log.error:
            return
        with self._lock:
            if has_room := self._waiting_bytes + size + ITEM_BYTES <= MAX_WAITING_BYTES:
                self._waiting_bytes += size + ITEM_BYTES
                self._waiting.append((log, item, size + ITEM_BYTES))
                log.has_begun = True
                if self._thread is None:
                    thread = threading.Thread(target=self._run, name="tracekit-recorder", daemon=True)
                    thread.start()
                    self._thread = thread
        if not has_room:
            log.fail("the disk or the CPU cannot keep up")

    def end(self, log: CallLog, end: End) -> None:
        """Queue the end of a call. It takes no lock, since the garbage collector may call it."""
        self._waiting.append((log, end, 0))

    def delay_exit(self) -> None:
        """Keep the process alive until what is queued has been written, without blocking the caller.

        The children of multiprocessing, such as LiveKit's jobs, may skip `atexit`, but they do wait for threads.
        """
        with suppress(RuntimeError):  # No thread can start once the interpreter is exiting.
            threading.Thread(target=self.flush, args=[EXIT_WAIT_S], name="tracekit-closing", daemon=False).start()

    def flush(self, timeout_s: float) -> bool:
        """Wait until everything that is queued has been written. Returns False if that takes over `timeout_s`."""
        if self._thread is None:
            return True
        self._waiting.append(written := threading.Event())
        self._hurry.set()
        return written.wait(timeout_s)

    def _end_all(self) -> None:
        queued = {entry[0] for entry in self._waiting.copy() if isinstance(entry, tuple)}
        self._waiting.extend((log, End(time.monotonic()), 0) for log in queued | self._open.copy())
        self.flush(EXIT_WAIT_S)

    def _run(self) -> None:
        while True:
            self._hurry.wait(WRITE_EVERY_S)
            self._hurry.clear()
            self._write_waiting()

    def _write_waiting(self) -> None:
        now_s, size, flushes = time.monotonic(), 0, []
        items: dict[CallLog, list[Item]] = {log: [] for log in self._open}
        for _ in range(len(self._waiting)):
            if isinstance(entry := self._waiting.popleft(), threading.Event):
                flushes.append(entry)
            else:
                items.setdefault(entry[0], []).append(entry[1])
                size += entry[2]
        self._open.update(items)
        for log in list(items):
            self._write(log, items.pop(log), now_s)
        with self._lock:
            self._waiting_bytes -= size
        for written in flushes:
            written.set()

    def _write(self, log: CallLog, items: list[Item], now_s: float) -> None:
        try:
            try:
                with self._computing:
                    log.add(items, now_s)
            finally:
                log.write()  # What came before a bad item is good.
        except Exception as error:
            log.fail(getattr(error, "strerror", None) or one_line(error))
            log.close()
        if log.is_closed:
            self._open.discard(log)


WRITER = Writer()
