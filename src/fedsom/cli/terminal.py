"""Results go to stdout; notes and progress to stderr."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fedsom.base.display import plain, printable
from fedsom.base.progress import Advance, showing_notes, showing_progress


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def reporting() -> Iterator[None]:
    """Within this block, show notes and progress on stderr."""
    with showing_notes(_Notes()), showing_progress(_Bars()):
        yield


class _Bars:
    """One live display, which holds a bar for each piece of work under way."""

    bars: Any = None

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[Advance]:
        if not sys.stderr.isatty():
            yield lambda _: None
            return
        if self.bars is None:
            self.bars = _start_display()
        bars = self.bars
        task = bars.add_task(printable(description, 60), total=total)
        try:
            yield lambda steps: bars.advance(task, steps)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
                self.bars = None


def _start_display() -> Any:
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}"),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars


def answer(result: object, as_json: bool) -> None:
    """Print a command's result."""
    print(json.dumps(plain(result), allow_nan=False) if as_json else result)
