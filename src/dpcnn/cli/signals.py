"""A command that is told to stop leaves no drafts behind, as they hold users' texts."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from dpcnn.files import remove_drafts


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Handle the signals that would end the process at once. One that is ignored, as under `nohup`, stays so."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _stop(number: int, frame: object) -> None:
    remove_drafts()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signal
