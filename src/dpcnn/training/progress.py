"""A progress bar on a terminal, plain lines elsewhere, and silence unless the `dpcnn` logger shows INFO."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from dpcnn.training.turns import let_forks_pass

log = logging.getLogger("dpcnn")


class Bar:
    def __init__(self, display: progress.Progress, title: str) -> None:
        self._display, self._title, self._task = display, title, display.add_task(title, total=1.0, note="")

    def reach(self, share: float) -> None:
        """Every loop calls this between its steps."""
        self._display.update(self._task, completed=share)
        let_forks_pass()

    def note(self, text: str) -> None:
        self._display.update(self._task, note=text)
        if self._display.disable:
            left = self._display.tasks[0].time_remaining
            log.info("%s: %s%s", self._title, text, f", {left:.0f} s left" if left and left > 1 else "")


@contextmanager
def show_progress(title: str) -> Iterator[Bar]:
    console = Console(stderr=True)
    columns = ("{task.description}", progress.BarColumn(16), progress.TimeRemainingColumn(elapsed_when_finished=True))
    hidden = not (console.is_terminal and log.isEnabledFor(logging.INFO))
    display = progress.Progress(*columns, "{task.fields[note]}", console=console, disable=hidden, refresh_per_second=4)
    if hidden:
        yield Bar(display, title)
    else:
        with display:
            yield Bar(display, title)
