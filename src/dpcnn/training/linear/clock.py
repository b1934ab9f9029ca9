"""What the threads that fit the linear path share: the deadline, the progress bar and the wish to stop."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

from dpcnn.training.progress import Bar, show_progress
from dpcnn.training.runtime import Runtime

_SECONDS_BETWEEN_NOTES = 10


class Clock:
    def __init__(self, runtime: Runtime, pool: ThreadPoolExecutor, bar: Bar) -> None:
        self.threads, self.map = runtime.threads, pool.map
        self.stopped = False
        self._runtime, self._bar = runtime, bar
        self._done, self._last_note, self._lock = 0.0, time.monotonic(), threading.Lock()

    @property
    def late(self) -> bool:
        return self._runtime.seconds_left < 0

    def advance(self, share: float) -> None:
        """Count a share of the whole work as done. After Ctrl-C or an error elsewhere, this ends the caller's work."""
        if self.stopped:
            raise CancelledError
        with self._lock:
            self._done += share
            self._bar.reach(self._done)
            if time.monotonic() > self._last_note + _SECONDS_BETWEEN_NOTES:
                self._last_note = time.monotonic()
                self._bar.note(f"{self._done:.0%} done")


@contextmanager
def running(runtime: Runtime) -> Iterator[Clock]:
    with show_progress("Linear path") as bar, ThreadPoolExecutor(runtime.threads) as pool:
        clock = Clock(runtime, pool, bar)
        try:
            yield clock
        finally:
            clock.stopped = True  # or leaving the pool would wait for whole fits
        bar.reach(1)
