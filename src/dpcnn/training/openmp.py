"""Two faults of GNU OpenMP, which runs PyTorch's threads on Linux: it spins on busy cores, and hangs after a fork."""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_LOOK, _HOLD = 0.25, 5.0  # seconds of watching for busy cores, and of sleeping threads once some are seen
_MISSING_CORES = 0.4  # a program that holds one of two cores takes 0.7 of it from us
_PAUSE_SOFT = 1

_library = ctypes.CDLL(torch._C.__file__)  # its symbols include those of the OpenMP that it is linked to
_IS_GNU = hasattr(_library, "omp_pause_resource_all") and not hasattr(_library, "__kmpc_fork_call")  # LLVM's, Intel's


@contextmanager
def sharing_cores(threads: int) -> Iterator[None]:
    """While other programs hold some of our cores, have waiting threads sleep. The arithmetic does not change.

    A thread that spins keeps its core from the very thread that it waits for, which makes a step three times slower.
    """
    if threads == 1 or not _IS_GNU:
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(threads, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(threads: int, done: threading.Event) -> None:
    while not done.is_set():
        began, used = time.perf_counter(), time.process_time()
        if done.wait(_LOOK):
            return
        cores = (time.process_time() - used) / (time.perf_counter() - began)
        if cores < threads - _MISSING_CORES:
            # OpenMP hardly spins when it has more threads than processors (see GOMP_SPINCOUNT), even idle ones.
            _start_team(max(_library.omp_get_num_procs() - threads + 2, 2))
            done.wait(_HOLD)
            _end_team()


def _start_team(size: int) -> None:
    """Give the calling thread a team, whose members call a harmless function and then sleep."""
    _library.GOMP_parallel(_library.omp_get_thread_num, None, size, 0)


def _end_team() -> None:
    """End the calling thread's team. Its next parallel operation starts a new one."""
    _library.omp_pause_resource_all(_PAUSE_SOFT)


if _IS_GNU:
    os.register_at_fork(before=_end_team)  # or the child would wait for members that only its parent has
