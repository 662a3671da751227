"""Notes and progress. The library is silent; a front end decides what to show."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

log = logging.getLogger("fedsom")
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def progress(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Mark long work: `with progress("Training", 10) as advance: ...; advance(1)`."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda _: None)


def counted(items: Iterable[T], advance: Advance) -> Iterator[T]:
    for item in items:
        advance(1)
        yield item


@contextmanager
def showing_notes(handler: logging.Handler) -> Iterator[None]:
    """Send every note to `handler` within this block."""
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def showing_progress(display: Display) -> Iterator[None]:
    """Send progress to `display` within this block."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
