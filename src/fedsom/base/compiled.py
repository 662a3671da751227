"""The one way that a hot loop is compiled, and its machine code kept."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from fedsom.base.files import atomic_write

F = TypeVar("F", bound=Callable[..., object])

# Sums may be reordered and fused, which lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_SEAL_BYTES = hashlib.sha256().digest_size


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code on disk where a folder is writable."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package nor the home folder is writable
        compiled._cache = _SealedCache(function)
    return cast(F, compiled)


def inline(function: F) -> F:
    """A piece of a kernel, compiled into its callers. Python calls it as plain Python, so no wrapper is compiled."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


class _SealedCache(FunctionCache):
    """A file for each signature of a kernel: a hash of the machine code and of all its sources, and then the code.

    Numba's own cache looks at the kernel's file alone, and trusts whatever it reads. Here a file that is stale, cut
    short or altered fails one comparison, and the kernel is compiled again.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        payload = content[_SEAL_BYTES:]
        if content[:_SEAL_BYTES] != self._seal(payload):
            return None
        # Numba would now import all that it can compile, which takes longer than loading every kernel. Machine code
        # needs only the allocator, unless it hashes text.
        rtsys.initialize(context)
        if b"_numba_hashsecret" in payload:
            context.refresh()
        return self._impl.rebuild(context, serialize.loads(payload))

    def _save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        payload = serialize.dumps(self._impl.reduce(compiled))
        with suppress(OSError, ValueError):  # a full disk costs the next process a compilation, and no more
            self._impl.locator.ensure_cache_path()
            with atomic_write(self._path(signature, compiled.codegen)) as file:
                file.write(self._seal(payload) + payload)

    def _path(self, signature: Any, codegen: Any) -> Path:
        field_names = [getattr(argument, "fields", None) for argument in signature]  # of named tuples
        key = repr((signature, field_names, codegen.magic_tuple()))
        key_hash = hashlib.sha256(key.encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{key_hash}.nbc")

    def _seal(self, payload: bytes) -> bytes:
        sources = sorted(set(_sources(self._py_func, set())))
        settings = (numba.__version__, _file_hash(__file__), numba.config.BOUNDSCHECK)
        return hashlib.sha256(repr((settings, sources)).encode() + payload).digest()


def _sources(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    """What a function's machine code is made from: its file, the constants that it reads, and so for all it calls."""
    if function in seen:
        return
    seen.add(function)
    yield _file_hash(function.__code__.co_filename)

    package = function.__module__.partition(".")[0]
    for name, value in _globals_read(function, package):
        called = inspect.unwrap(value) if callable(value) else None  # kernels and intrinsics wrap a function
        if isinstance(called, FunctionType) and called.__module__.partition(".")[0] == package:
            yield from _sources(called, seen)
        elif hasattr(value, "tobytes") and not isinstance(value, type):
            yield f"{name} = {hashlib.sha256(value.tobytes()).hexdigest()}"
        elif isinstance(value, int | float | str | bytes | tuple):
            yield f"{name} = {value!r}"


def _globals_read(function: FunctionType, package: str) -> Iterator[tuple[str, Any]]:
    """The global values that a function names, in its own module or as attributes of the package's other modules."""
    names = sorted(_names_in(function.__code__))
    own = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    yield from own
    for _, value in own:
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package:
            yield from ((name, vars(value)[name]) for name in names if name in vars(value))


def _names_in(code: CodeType) -> set[str]:
    """The global and attribute names in some code, and in the functions nested in it."""
    nested = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*nested)


@cache
def _file_hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
