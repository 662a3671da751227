"""Tabular answers as CSV, JSON or a plain table."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from fedsom.base.display import aligned, printable, spreadsheet_safe
from fedsom.base.files import atomic_write
from fedsom.base.matrices import Array
from fedsom.cli.terminal import plain
from fedsom.tables.categorical import Categorical

Columns = Mapping[str, Array | Categorical]


def write_csv(batches: Iterable[Columns], path: Path | None) -> None:
    """To stdout if there is no path."""
    with nullcontext(sys.stdout.buffer) if path is None else atomic_write(path) as file:
        for number, batch in enumerate(batches):
            lines = map(",".join, zip(*(_cells(column, path is None) for column in batch.values()), strict=True))
            file.write(
                "".join(f"{line}\n" for line in [",".join(batch)] * (not number) + [*lines]).encode(errors="replace")
            )
        file.flush()


def records(batches: Iterable[Columns]) -> Iterator[dict[str, Any]]:
    for batch in batches:
        columns = (
            plain(column.typed_values() if isinstance(column, Categorical) else column) for column in batch.values()
        )
        yield from (dict(zip(batch, line, strict=True)) for line in zip(*columns, strict=True))


def print_json(head: dict[str, Any], key: str, batches: Iterable[Columns]) -> None:
    """`head` with the rows as one more entry, written as they come."""
    sys.stdout.write(json.dumps(head | {key: []}).removesuffix("]}"))
    sys.stdout.writelines("," * bool(number) + json.dumps(line) for number, line in enumerate(records(batches)))
    sys.stdout.write("]}\n")


def print_table(batch: Columns) -> None:
    print(aligned(list(batch), (list(line.values()) for line in records([batch]))))


def _cells(column: Array | Categorical, for_terminal: bool) -> list[str]:
    if not isinstance(column, Categorical):
        if column.dtype != object:
            return list(map(str, (column.round(6) if column.dtype.kind == "f" else column).tolist()))
        column = Categorical.of(None if value is None else str(value) for value in column)
    levels = [spreadsheet_safe(printable(level) if for_terminal else level) for level in column.levels]
    quoted = ['"' + level.replace('"', '""') + '"' if _needs_quotes(level) else level for level in levels]
    cells: list[str] = np.array([*quoted, ""], object)[column.codes].tolist()
    return cells


def _needs_quotes(cell: str) -> bool:
    """Also for the semicolon and tab, at which some spreadsheets split."""
    return not cell.isalnum() and any(mark in cell for mark in ',";\t\r\n')
