"""The library's notes as a list, for a page or an answer, instead of on the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fedsom.base.progress import log

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """The notes that are made within this block go to the list that it gives. Those of other threads do not."""
    log.addFilter(_is_not_collected)  # a logger holds each filter once
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def _is_not_collected(record: logging.LogRecord) -> bool:
    notes = _notes.get()
    if notes is not None:
        notes.append(record.getMessage())
    return notes is None
