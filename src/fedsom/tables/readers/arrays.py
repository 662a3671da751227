"""NumPy's files and raw float32, a block of rows at a time."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array
from fedsom.tables.arrow import text_of
from fedsom.tables.chunk import CHUNK_CELLS, Chunk
from fedsom.tables.names import check_width
from fedsom.tables.options import Reading
from fedsom.tables.readers import lines
from fedsom.tables.readers.memory import read_matrix, read_memory
from fedsom.tables.readers.source import Source

_FLOAT32 = np.dtype("<f4")
_READ_BYTES = 2**20  # a zip file copies what it reads, which is fast while that fits the cache
_SPARSE_PARTS = {"data", "indices", "indptr", "format", "shape", "row", "col", "coords", "offsets", "_is_array"}


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    is_fortran: bool  # whether it is stored column by column
    dtype: np.dtype[Any]

    @classmethod
    def read(cls, file: IO[bytes]) -> "_Header":
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        return cls(*read(file))

    @property
    def n_rows(self) -> int:
        return self.shape[0] if self.shape else 0

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def chunk_rows(self) -> int:
        return max(1, 4 * CHUNK_CELLS // max(self.width, 1))

    def spans(self) -> list[range]:
        step = max(1, lines.PART_BYTES // max(self.row_bytes, 1))
        return [range(start, min(start + step, self.n_rows)) for start in range(0, self.n_rows, step)]


def read_npy(source: Source, reading: Reading) -> Iterator[Chunk]:
    with source.stream() as file:
        header = _Header.read(file)
        rows = source.span or range(header.n_rows)
        if header.is_fortran and source.path is not None and not header.dtype.hasobject:
            blocks = _mapped_blocks(source.path, header, rows)
        else:
            blocks = _streamed_blocks(file, header, rows)
        for block in blocks:
            yield from _chunks(block, reading)


def count_npy(source: Source, reading: Reading) -> int:
    with source.stream() as file:
        return len(source.span or range(_Header.read(file).n_rows))


def npy_spans(source: Source, reading: Reading) -> list[range]:
    if source.path is None:
        return []
    with source.stream() as file:
        return _Header.read(file).spans()


def is_npz(source: Source) -> bool:
    return bool(source.zip_names) and all(name.endswith(".npy") for name in source.zip_names)


def read_npz(source: Source, reading: Reading) -> Iterator[Chunk]:
    """One array, or a SciPy sparse matrix, holds the features. Any other with a value for each row is an annotation."""
    with zipfile.ZipFile(source.seekable()) as archive:
        headers = _headers(archive)
        features = _features_name(headers, reading)
        if features is None:
            matrix = sparse.csr_array(sparse.load_npz(source.seekable()))
            matrix.check_format()
            others = {name: header for name, header in headers.items() if name not in _SPARSE_PARTS}
            yield from _annotate(read_matrix(matrix, reading), _annotations(archive, others, matrix.shape[0]))
            return
        header = headers.pop(features)
        annotations = _annotations(archive, headers, header.n_rows)
        with archive.open(f"{features}.npy") as file:
            blocks = _streamed_blocks(file, _Header.read(file), range(header.n_rows))
            yield from _annotate((chunk for block in blocks for chunk in _chunks(block, reading)), annotations)


def count_npz(source: Source, reading: Reading) -> int | None:
    with zipfile.ZipFile(source.seekable()) as archive:
        headers = _headers(archive)
    features = _features_name(headers, reading)
    return None if features is None else headers[features].n_rows


def is_raw(source: Source) -> bool:
    """Text has none of the lowest control characters, and floats have many."""
    has_control_characters = any(chr(code) in source.text_head for code in range(9))
    return source.suffix in (".dat", ".bin", ".raw", ".f32") and has_control_characters


def read_raw(source: Source, reading: Reading) -> Iterator[Chunk]:
    """As EMBER writes `X_train.dat`. The values of a `y_train.dat` beside it are the annotation `y`."""
    header = _raw_header(source, reading)
    rows = source.span or range(header.n_rows)
    annotations = {}
    labels = _labels_beside(source)
    if labels is not None and labels.stat().st_size == header.n_rows * _FLOAT32.itemsize:
        annotations["y"] = _whole_numbers(np.fromfile(labels, _FLOAT32))[rows.start : rows.stop]
    with source.stream() as file:
        blocks = _streamed_blocks(file, header, rows)
        if header.width == 1:
            blocks = map(_whole_numbers, blocks)
        yield from _annotate((chunk for block in blocks for chunk in _chunks(block, reading)), annotations)


def count_raw(source: Source, reading: Reading) -> int:
    return len(source.span or range(_raw_header(source, reading).n_rows))


def raw_spans(source: Source, reading: Reading) -> list[range]:
    return _raw_header(source, reading).spans()


def _raw_header(source: Source, reading: Reading) -> _Header:
    if source.path is None:
        raise FedsomError("It holds raw numbers, which are read only from a plain file. Unpack it first.")
    size = source.path.stat().st_size
    width = reading.width
    labels = _labels_beside(source)
    if width is None and labels is not None and size % labels.stat().st_size == 0:
        width = size // labels.stat().st_size
    if width is None:
        raise FedsomError(
            "It holds raw bytes, which do not say how long a row is. If they are float32, name the --width: "
            "EMBER has 2351, 2381 or 2568 numbers in a row, by version."
        )
    n_rows, n_left = divmod(size, width * _FLOAT32.itemsize)
    if n_left:
        raise FedsomError(f"Its {size:,} bytes are no whole number of rows of {width:,} float32. Check the --width.")
    return _Header((n_rows, width), False, _FLOAT32)


def _labels_beside(source: Source) -> Path | None:
    if source.path is None or not source.path.name.startswith("X"):
        return None
    labels = source.path.with_name("y" + source.path.name[1:])
    return labels if labels.is_file() and labels.stat().st_size else None


def _whole_numbers(values: Array) -> Array:
    """Labels as integers. EMBER2024 stores them as int32, which would be tiny or NaN as float32."""
    as_integers = values.view("<i4")
    if np.abs(as_integers.astype(np.int64)).max(initial=0) < 2**23:
        return as_integers
    is_whole = np.abs(values).max() < 2**24 and np.array_equal(values, np.rint(values))
    return values.astype(np.int32) if is_whole else values


def _headers(archive: zipfile.ZipFile) -> dict[str, _Header]:
    headers = {}
    for name in archive.namelist():
        with archive.open(name) as file:
            headers[name.removesuffix(".npy")] = _Header.read(file)
    return headers


def _features_name(headers: dict[str, _Header], reading: Reading) -> str | None:
    """None for a sparse matrix."""
    if reading.member is not None:
        if reading.member not in headers:
            raise FedsomError(f"It has no array {reading.member!r}, only {listing(headers)}.")
        return reading.member
    if "X" in headers:
        return "X"
    if "format" in headers and "shape" in headers:
        return None
    matrices = [name for name, header in headers.items() if header.width > 1] or list(headers)
    # `--label y_train` says which of several is meant.
    lengths = {headers[name].n_rows for name in reading.as_text if name in headers}
    if len(matrices) > 1 and lengths:
        matrices = [name for name in matrices if headers[name].n_rows in lengths] or matrices
    if len(matrices) != 1:
        raise FedsomError(f"Its features could be in the arrays {listing(matrices)}. Choose one with --member.")
    return matrices[0]


def _annotations(archive: zipfile.ZipFile, headers: dict[str, _Header], n_rows: int) -> dict[str, Array]:
    """Arrays of Python objects are left out, since they are pickled."""
    arrays = {}
    for name, header in headers.items():
        if header.n_rows == n_rows and header.width == 1 and not header.dtype.hasobject:
            with archive.open(f"{name}.npy") as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False).ravel()
    return arrays


def _annotate(chunks: Iterator[Chunk], annotations: dict[str, Array]) -> Iterator[Chunk]:
    start = 0
    for chunk in chunks:
        stop = start + len(chunk)
        texts = {name: text_of(values[start:stop]) for name, values in annotations.items()}
        yield replace(chunk, texts=chunk.texts | texts)
        start = stop


def _chunks(block: Array, reading: Reading) -> Iterator[Chunk]:
    is_one_column = block.ndim == 1 and not block.dtype.names
    return read_memory(block[:, None] if is_one_column else block, reading)


def _streamed_blocks(file: IO[bytes], header: _Header, rows: range) -> Iterator[Array]:
    """From a file that stands at the first row. An array that is stored by column is read whole."""
    if header.dtype.hasobject:
        raise FedsomError("Its array holds Python objects, which are pickled and never loaded. Save plain numbers.")
    check_width(header.width)
    if header.is_fortran:
        yield _next_array(file, header.shape[::-1], header.dtype).T
        return
    if rows.start:
        file.seek(file.tell() + rows.start * header.row_bytes)
    for start in range(rows.start, rows.stop, header.chunk_rows):
        n_rows = min(header.chunk_rows, rows.stop - start)
        yield _next_array(file, (n_rows, *header.shape[1:]), header.dtype)


def _next_array(file: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    array = np.empty(shape, dtype)
    content = array.reshape(-1).view(np.uint8)
    for start in range(0, len(content), _READ_BYTES):
        piece = content[start : start + _READ_BYTES]
        if file.readinto(piece.data) < len(piece):
            raise EOFError("it ends before its last row")
    return array.astype(dtype.newbyteorder("="), copy=False)


def _mapped_blocks(path: Path, header: _Header, rows: range) -> Iterator[Array]:
    """Each block is mapped afresh, so that the pages already read leave memory."""
    for start in range(rows.start, rows.stop, header.chunk_rows):
        stop = min(start + header.chunk_rows, rows.stop)
        yield np.array(np.lib.format.open_memmap(path, "r")[start:stop])
