"""How many threads to use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from dpcnn.errors import DPCNNError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def count_threads(threads: int | None, processes: int = 1) -> int:
    """`threads`, or for None a share of the cores that `processes` use together, and at most OMP_NUM_THREADS."""
    if threads is None:
        share = max(_usable_cores() // processes, 1)
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()  # joblib sets it in its workers
        return min(share, int(limit)) if limit.isdecimal() and int(limit) else share
    if not isinstance(threads, int | np.integer) or threads < 1:
        raise DPCNNError(f"threads must be a whole number of at least 1, or None for every core, not {threads!r}.")
    return int(threads)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *map(math.ceil, _cpu_quotas())])


def _cpu_quotas() -> Iterator[float]:
    """The limits, in cores, of this process's control group and of those above it."""
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:  # version 2
                root, files = _CGROUPS, ["cpu.max"]
            elif "cpu" in controllers.split(","):
                root, files = _CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):  # a container may see its own group as the root
                with suppress(OSError, ValueError):  # no such file, or the quota is "max"
                    quota, period = map(int, " ".join((root / folder / file).read_text() for file in files).split())
                    if quota > 0:
                        yield quota / period
