"""A setting of the C allocator, for the command alone: it cannot be undone."""

import ctypes
import sys


def keep_freed_memory() -> None:
    """glibc hands each large array back to the kernel, and the next one pays a page fault for every 4 KB of it."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 1 << 29)
        mallopt(mmap_threshold, 1 << 25)
