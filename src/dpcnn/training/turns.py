"""One training at a time in a process, and forks only between its steps.

PyTorch's random state and thread count belong to the whole process. And a fork copies the locks that a training
thread holds, inside PyTorch too, into a child that has no thread to release them.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import dpcnn.compiled  # noqa: F401  (its fork hook must run after ours, since a step may need to compile)

_PATIENCE = 5.0  # seconds that a fork waits for a step to end


class _Turns:
    def __init__(self) -> None:
        self.turn = threading.RLock()
        self.changed = threading.Condition()
        self.trainer: int | None = None  # the thread that is inside a step
        self.forks = 0  # that are under way


_turns = _Turns()


@contextmanager
def taking_turn() -> Iterator[None]:
    """Wait for other threads' trainings to end. A stage of the one under way passes at once."""
    turns = _turns
    with turns.turn:
        outer = turns.trainer
        _set_trainer(turns, threading.get_ident())
        try:
            yield
        finally:
            _set_trainer(turns, outer)


def let_forks_pass() -> None:
    """Call between steps."""
    if _turns.forks and _turns.trainer == threading.get_ident():
        _set_trainer(_turns, None)
        _set_trainer(_turns, threading.get_ident())


def _set_trainer(turns: _Turns, thread: int | None) -> None:
    with turns.changed:
        turns.changed.wait_for(lambda: thread is None or not turns.forks)
        turns.trainer = thread
        turns.changed.notify_all()


def _before_fork() -> None:
    with _turns.changed:
        _turns.forks += 1
        _turns.changed.wait_for(lambda: _turns.trainer in (None, threading.get_ident()), _PATIENCE)


def _after_fork_in_parent() -> None:
    with _turns.changed:
        _turns.forks -= 1
        _turns.changed.notify_all()


def _after_fork_in_child() -> None:
    global _turns
    _turns = _Turns()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
