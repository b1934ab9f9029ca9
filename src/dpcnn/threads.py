"""How many threads to use."""

import os

import numpy as np

from dpcnn.errors import DPCNNError


def count_threads(threads: int | None) -> int:
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, int | np.integer) or threads < 1:
        raise DPCNNError(f"threads must be a whole number of at least 1, or None for every core, not {threads!r}.")
    return int(threads)
