"""Work that is done elsewhere, a few items ahead of the caller, so that results never pile up."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fedsom.base.threads import thread_count

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4  # each holds a chunk, and the one thread that reads the file cannot feed more


def results_in_order(submit: Callable[[T], Any], items: Iterable[T], max_running: int) -> Iterator[Any]:
    """`submit` starts the work on an item, and gives its future."""
    running = deque[Any]()
    for item in items:
        running.append(submit(item))
        if len(running) >= max_running:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """For work that is mostly Arrow's, which releases the GIL."""
    n_threads = min(thread_count(), _MAX_THREADS)
    with ThreadPoolExecutor(n_threads) as threads:
        yield from results_in_order(lambda item: threads.submit(function, item), items, n_threads + 1)
