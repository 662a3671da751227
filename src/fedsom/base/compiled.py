"""The one way that a hot loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., object])

# Sums may be reordered and fused, which lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code on disk where a folder is writable."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package nor the home folder is writable
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """A piece of a kernel, compiled into its callers. Python calls it as plain Python, so no wrapper is compiled."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))
