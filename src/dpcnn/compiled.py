"""How every compiled loop in the package is made."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, release the GIL, and cache the code beside the source or in the user's cache folder."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither folder is writable
        return numba.njit(function, **options)


def inlined(function: Callable[..., Any]) -> Any:
    """A small step of other kernels. Inlining spares the reference counting of its array arguments."""
    return kernel(function, inline="always")


def vectorised(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})
