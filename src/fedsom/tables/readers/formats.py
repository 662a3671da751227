"""Which reader a file needs, and the readers that take only a few lines."""

import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
from scipy import sparse

from fedsom.base.errors import FedsomError, listing, suggestion
from fedsom.base.lazy import table_format_plugins
from fedsom.tables.arrow import cell_text, column_of, from_arrow, text_of
from fedsom.tables.cells import decimal_mark
from fedsom.tables.chunk import CHUNK_CELLS, Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.delimited import LONGEST_LINE, read_delimited
from fedsom.tables.readers.layout import TOTAL, find_layout
from fedsom.tables.readers.memory import read_matrix
from fedsom.tables.readers.opening import DECOMPRESSORS, open_text

Reader = Callable[[Reading], Iterator[Chunk]]

_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)
_JSON_BLOCK, _PART_CELLS = 2**24, 2**26


def readers_of(path: Path) -> list[Reader]:
    """A reader for each part of the file that can be read on its own."""
    if not path.is_file():
        reason = "is a folder" if path.is_dir() else "is not a regular file" if path.exists() else "does not exist"
        raise FedsomError(f"{path} {reason}. Name a table, such as a CSV file.")
    suffix = (path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()
    if suffix == ".fsom":
        raise FedsomError(f"{path} is a map, where a table is expected. Check the order of the arguments.")
    read = _READERS.get(suffix, read_delimited)
    if read is not read_parquet:
        return [partial(_explained, read, path)]
    return [partial(_explained, partial(read_parquet, groups=groups), path) for groups in _explained(_parts, path)]


def _explained(read: Callable[..., Iterator[Any]], path: Path, *reading: Reading) -> Iterator[Any]:
    try:
        yield from read(path, *reading)
    except UnicodeError as error:
        raise FedsomError(f"Cannot read {path}: it is not all in one encoding. Name its --encoding.") from error
    except _UNREADABLE as error:
        reason = str(error) if isinstance(error, FedsomError) else f"It is damaged or misnamed ({str(error)[:200]})."
        raise FedsomError(f"Cannot read {path}. {getattr(error, 'strerror', None) or reason}") from error


def _parts(path: Path) -> Iterator[list[int]]:
    import pyarrow.parquet

    facts = pyarrow.parquet.read_metadata(path)
    n_parts = min(facts.num_row_groups, 1 + facts.num_rows * facts.num_columns // _PART_CELLS)
    return (groups.tolist() for groups in np.array_split(np.arange(facts.num_row_groups), max(n_parts, 1)))


def read_parquet(path: Path, reading: Reading, groups: list[int] | None = None) -> Iterator[Chunk]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        for batch in file.iter_batches(min(2**17, max(256, CHUNK_CELLS // max(len(columns), 1))), groups, columns):
            yield from_arrow(pa.Table.from_batches([batch]), reading)


def read_json_lines(path: Path, reading: Reading) -> Iterator[Chunk]:
    with open_text(path, reading.encoding) as file:
        records, places, size = [], [], 0
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
            if line.strip():
                records.append(_record(line, number))
                places.append(f"Line {number:,}")
            if (size := size + len(line)) > _JSON_BLOCK and records:
                yield _from_records(records, places, reading, path)
                records, places, size = [], [], 0
        if records:
            yield _from_records(records, places, reading, path)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        record = getattr(error, "msg", error)
    if not isinstance(record, dict):
        reason = f" ({record[:80]})" if isinstance(record, str) else ""
        raise FedsomError(f"Line {number:,} is not a JSON object{reason}. JSON Lines has one object on each line.")
    return record


def _from_records(records: list[dict[str, Any]], places: list[str], reading: Reading, path: Path) -> Chunk:
    for plugin in table_format_plugins():
        if plugin.claims_record(records[0]):
            return cast(Chunk, plugin.read_records(records, places, path.name, reading)[0])
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) * len(records) > 20 * sum(map(len, records)) + 2**22:
        raise FedsomError(f"Its records share few keys: {len(keys):,} in {len(records):,} lines. That is not a table.")
    columns = [column_of([record.get(key) for record in records]) for key in keys]
    return replace(from_arrow(pa.table(columns, list(map(cell_text, keys))), reading), ragged=True)


def read_workbook(path: Path, reading: Reading) -> Iterator[Chunk]:
    """The sheet that was asked for, or else the one with most cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            raise FedsomError(f"It has no sheet {reading.sheet!r}. {suggestion(reading.sheet, book.sheet_names)}")
        names = [reading.sheet] if reading.sheet else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        rows: list[list[Any]] = [row for row in sheet.to_python() if row.count("") < len(row)]
    except CalamineError as error:
        raise ValueError(error) from error
    if not rows:
        raise FedsomError("It is empty.")
    layout = find_layout([[cell_text(cell).strip() for cell in row] for row in rows[:300]], reading, path.name)
    rows, notes = rows[layout.start :], list(layout.notes)
    if len(book.sheet_names) > 1 and reading.sheet is None:
        notes.append(f"{path.name}: read the largest sheet, {sheet.name!r}. Choose another with --sheet.")
    if sum(bool(TOTAL.fullmatch(str(row[0]))) for row in rows) == 1 and TOTAL.fullmatch(str(rows[-1][0])):
        rows = rows[:-1]
        notes.append(f"{path.name}: skipped the row of totals at the end.")
    if rows:
        typed = (cell.strip() for row in rows[:300] for cell in row if isinstance(cell, str))
        columns = [column_of([None if cell == "" else cell for cell in column]) for column in zip(*rows, strict=True)]
        chunk = from_arrow(pa.table(columns, layout.names), reading, reading.decimal or decimal_mark(typed, ","))
        yield replace(chunk, named=layout.header is not None, notes=tuple(notes))


def read_npy(path: Path, reading: Reading) -> Iterator[Chunk]:
    """Each chunk is mapped afresh, so that the pages already read leave memory."""
    rows = np.lib.format.open_memmap(path, "r")
    step = max(1, CHUNK_CELLS * 4 * len(rows) // max(rows.size, 1)) if rows.ndim else 1
    for start in range(0, len(rows) if rows.ndim else 0, step):
        yield from read_matrix(np.array(np.lib.format.open_memmap(path, "r")[start : start + step]), reading)


def read_npz(path: Path, reading: Reading) -> Iterator[Chunk]:
    """The features are `X`, or a SciPy sparse matrix. Any other array with a value per row is an annotation."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        parts = {"data", "indices", "indptr", "format", "shape", "row", "col", "coords", "_is_array"}
        if "X" in arrays or len(arrays) == 1:
            parts = {"X" if "X" in arrays else arrays.files[0]}
            matrix = arrays[min(parts)]
        elif "format" in arrays:
            matrix = sparse.csr_array(sparse.load_npz(path))
            matrix.check_format()
        else:
            raise FedsomError(f"It has no array 'X' of features, only {listing(arrays)}.")
        others = {name: arrays[name] for name in arrays if name not in parts}
    n_rows = matrix.shape[0] if matrix.ndim else 0
    texts = {name: text_of(a.ravel()) for name, a in others.items() if a.shape in ((n_rows,), (n_rows, 1))}
    start = 0
    for chunk in read_matrix(matrix, reading):
        at, start = slice(start, start + len(chunk)), start + len(chunk)
        yield replace(chunk, texts={name: text.take(at) for name, text in texts.items()})


_READERS: dict[str, Callable[..., Iterator[Chunk]]] = {
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], read_json_lines),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    ".npy": read_npy,
    ".npz": read_npz,
}
