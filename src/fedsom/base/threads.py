"""Threads over blocks of work. Kernels release the GIL, so plain threads use every core."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# Work is counted in multiply-adds.
_MIN_WORK = 20_000_000  # less is done in the time that a thread takes to wake
_BLOCK_WORK = 50_000_000  # a thread with more gets it in several blocks, so that one that ends early can help another
_MAX_BLOCKS_FOR_BALANCE = 4  # for each thread
_MAX_WORK = 2_000_000_000  # a longer block delays Ctrl-C
_TILE_ROWS = 16  # kernels take rows this many at a time

_CGROUP = Path("/sys/fs/cgroup")
# The files that hold a container's CPU time and the period in which it may be spent, in cgroup v2 and in v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))

_working = ContextVar("working", default=False)


def thread_count() -> int:
    """The cores that this process may use, capped by a container's CPU quota, OMP_NUM_THREADS and NUMBA_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [cores, _quota_cores(_CGROUP) or cores]
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        setting = os.environ.get(name, "")
        if setting.isdecimal():
            limits.append(int(setting))
    return max(1, min(limits))


@cache
def _quota_cores(cgroup: Path) -> int | None:
    """A container's CPU quota, rounded up to whole cores, or None without one."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or the quota is "max"
            words = " ".join((cgroup / name).read_text() for name in names).split()
            quota, period = map(int, words)
            if quota > 0:
                return math.ceil(quota / period)
    return None


def free_threads() -> int:
    """The threads that `in_threads` would use here: one within another call of it."""
    return 1 if _working.get() else thread_count()


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="fedsom")


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order. Of several errors, the earliest item's is raised.

    The caller works too, and never waits for a thread that has not begun. A nested call runs in its caller's thread.
    Every thread sees the caller's context variables.
    """
    items = list(items)
    threads = 1 if len(items) < 2 else free_threads()
    if threads == 1:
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
    helpers = [pool.submit(copy_context().run, work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(items))]


def over_blocks(function: Callable[[slice], R], n_rows: int, work_per_row: float, most_rows: int = 2**31) -> list[R]:
    """`function` of consecutive slices of `n_rows` rows, sized to keep all threads busy."""
    work = n_rows * work_per_row
    n_blocks = 1
    if work >= _MIN_WORK:
        threads = thread_count()
        for_balance = min(_MAX_BLOCKS_FOR_BALANCE, 1 + work // _BLOCK_WORK)
        for_interrupts = work // (_MAX_WORK * threads)
        n_blocks = threads * int(for_balance + for_interrupts)
    whole_tiles = _TILE_ROWS * math.ceil(n_rows / (_TILE_ROWS * n_blocks))
    size = max(1, min(most_rows, whole_tiles))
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
