"""Standard output that keeps the cores busy, yet never holds an answer back."""

import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def print_in_order(jobs: Iterable[Callable[[], bytes]], at_once: int) -> None:
    """Print each job's result as soon as it is ready, even while the next job's input is still awaited."""
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(at_once) as workers, ThreadPoolExecutor(1) as printer:
        for job in jobs:
            pending.append(printer.submit(_print, workers.submit(job)))
            while pending and (len(pending) > at_once or pending[0].done()):
                pending.popleft().result()
        for printing in pending:
            printing.result()


def _print(result: Future[bytes]) -> None:
    sys.stdout.buffer.write(result.result())
    sys.stdout.buffer.flush()
