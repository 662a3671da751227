"""Threads over blocks of work. Kernels release the GIL, so plain threads use every core."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# In multiply-adds. Less than the first is not worth waking a thread; more than the second delays Ctrl-C.
_MIN_WORK, _MAX_WORK = 5_000_000, 2_000_000_000
_working = ContextVar("working", default=False)


def thread_count() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS or NUMBA_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    caps = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return max(1, min([cores, *(int(cap) for cap in caps if cap.isdigit())]))


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="fedsom")


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order. Of several errors, the earliest item's is raised.

    The caller works too, and never waits for a thread that has not begun. A nested call runs in its caller's thread.
    """
    items = list(items)
    if len(items) < 2 or _working.get() or (threads := thread_count()) == 1:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}
    numbers = iter(range(len(items)))

    def work() -> None:
        token = _working.set(True)
        try:
            while not errors and (number := next(numbers, None)) is not None:
                try:
                    results[number] = function(items[number])
                except BaseException as error:
                    errors[number] = error
        finally:
            _working.reset(token)

    pool = _pool(threads - 1, os.getpid())
    helpers = [pool.submit(work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(items))]


def over_blocks(function: Callable[[slice], R], n_rows: int, work_per_row: float, most_rows: int = 2**31) -> list[R]:
    """`function` of consecutive slices of `n_rows` rows, sized to keep all threads busy."""
    work, n_blocks = n_rows * work_per_row, 1
    if work >= _MIN_WORK:
        threads = thread_count()
        n_blocks = threads * int(1 + min(3, work // 5e7) + work // (_MAX_WORK * threads))
    size = max(1, min(most_rows, -(-n_rows // (16 * n_blocks)) * 16))
    return in_threads(function, (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)))


@cache
def _blas() -> Any:
    return ThreadpoolController()


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # an entry for each open block; the first knows the setting to go back to


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Idle BLAS threads spin and starve ours, and their number changes how sums round.

    The setting belongs to the whole process, so it is restored by whichever block ends last.
    """
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()
