"""Tabular answers as CSV, JSON or a plain table."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fedsom.base.display import aligned, plain
from fedsom.base.files import atomic_write
from fedsom.tables.categorical import Categorical
from fedsom.tables.csv_output import Columns, write_batches


def write_csv(batches: Iterable[Columns], path: Path | None) -> None:
    """To stdout if there is no path."""
    with nullcontext(sys.stdout.buffer) if path is None else atomic_write(path) as file:
        write_batches(batches, file, for_terminal=path is None)


def records(batches: Iterable[Columns]) -> Iterator[dict[str, Any]]:
    """Each line as a dict of what JSON can hold."""
    for batch in batches:
        columns = [column.typed_values() if isinstance(column, Categorical) else column for column in batch.values()]
        for line in zip(*map(plain, columns), strict=True):
            yield dict(zip(batch, line, strict=True))


def print_json(head: dict[str, Any], key: str, batches: Iterable[Columns]) -> None:
    """`head` with the rows as one more entry, written as they come."""
    sys.stdout.write(json.dumps(head | {key: []}).removesuffix("]}"))
    for number, line in enumerate(records(batches)):
        sys.stdout.write(f",{json.dumps(line)}" if number else json.dumps(line))
    sys.stdout.write("]}\n")


def print_table(batch: Columns) -> None:
    print(aligned(list(batch), (list(line.values()) for line in records([batch]))))
