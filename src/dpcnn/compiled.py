"""How every compiled loop in the package is made."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

from dpcnn.kernel_cache import KernelCache
from dpcnn.lean_compiler import LeanCompiler

AHEAD = 24  # how many turns of a loop ahead to `prefetch`
_ALWAYS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_LEAN: dict[str, Any] = {"_nrt": False, "no_rewrites": True, "pipeline_class": LeanCompiler}

if hasattr(os, "register_at_fork"):  # a child forked while another thread compiles could never take Numba's lock
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, release the GIL, and keep the code for later runs."""
    compiled: Any = numba.njit(function, nogil=True, **_ALWAYS, **options)
    with suppress(OSError):  # a bundled program has no source files by which to tell that the code is current
        compiled._cache = KernelCache(function, needs_runtime=options.get("_nrt", True))
    return compiled


def lean(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays, but fills those that it is given.

    It then needs no reference counting, and compiles far sooner (see lean_compiler.py). Prediction uses no other kind.
    Its indexes must not be negative. It prefers `np.minimum` to `min`, which Numba compiles as a function of its own.
    """
    return kernel(function, **_LEAN)


def inlined(function: Callable[..., Any]) -> Any:
    """A lean step of other kernels. It is compiled only for them, so a call from Python runs as Python."""
    return register_jitable(forceinline=True, **_ALWAYS, **_LEAN)(function)


def vectorised(function: Callable[..., Any], **options: Any) -> Any:
    """A kernel whose sums may be reordered, so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"}, **options)


def lean_vectorised(function: Callable[..., Any]) -> Any:
    return vectorised(function, **_LEAN)


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading the element at that flat place. Tables are far larger than the cache, and read at random."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, into every cache, as data

    return numba.void(array, place), generate


prefetch: Any = intrinsic(_prefetch)
