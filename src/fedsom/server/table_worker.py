"""A process that reads uploaded tables, so that one which is slow, swells or crashes its reader costs only itself."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import Any

from fedsom.base.errors import FedsomError
from fedsom.server import limits
from fedsom.server.limits import TooLargeError
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.parts import SamplesPart
from fedsom.tables.table import as_table


class TableWorker:
    """It starts on first use, and again after it has died. Threads take turns, so a death has one culprit."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._turn = threading.Lock()

    def read(self, source: bytes | list[Any], reading: Reading, max_rows: int) -> list[Chunk]:
        """The chunks of a table's bytes, or of a list of rows."""
        with self._turn:
            if self._pool is None:
                self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_process)
            try:
                return self._pool.submit(_read_in_time, source, reading, max_rows, limits.SECONDS_TO_READ).result()
            except (BrokenProcessPool, MemoryError) as error:
                self.close()
                raise TooLargeError(
                    f"The table could not be read within {limits.SECONDS_TO_READ:g} s and "
                    f"{limits.READER_MEMORY_BYTES >> 30} GB. Use fedsom place for it."
                ) from error

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool = None


def _prepare_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service, which then ends this process
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.platform == "linux":
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        if hard_limit == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (limits.READER_MEMORY_BYTES, hard_limit))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _read_in_time(source: bytes | list[Any], reading: Reading, max_rows: int, seconds: float) -> list[Chunk]:
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        faulthandler.dump_traceback_later(seconds, file=nowhere, exit=True)  # this watchdog needs no GIL
        try:
            return _read_within_limits(source, reading, max_rows)
        finally:
            faulthandler.cancel_dump_traceback_later()


def _read_within_limits(source: bytes | list[Any], reading: Reading, max_rows: int) -> list[Chunk]:
    table = replace(as_table(source), reading=reading)
    if any(isinstance(part, SamplesPart) for part in table.parts):
        raise FedsomError("This map was made from a table, so it takes rows with that table's columns, and not files.")
    chunks = []
    n_rows = 0
    n_cells = 0
    for chunk in table.chunks():
        chunks.append(chunk)
        n_rows += len(chunk)
        n_cells += _count_cells(chunk)
        if n_rows > max_rows or n_cells > limits.MAX_CELLS:
            raise TooLargeError(
                f"This request may hold {max_rows:,} rows and {limits.MAX_CELLS:,} cells. Send the table in parts."
            )
    return chunks


def _count_cells(chunk: Chunk) -> int:
    """Its numbers and items. Long texts count for as many numbers as would take their room."""
    n_letters = sum(sum(map(len, column.levels)) for column in chunk.texts.values())
    n_items = sum(int(sets.sizes.sum()) for sets in chunk.sets.values())
    return int(chunk.numbers.size) + n_items + n_letters // chunk.numbers.dtype.itemsize
