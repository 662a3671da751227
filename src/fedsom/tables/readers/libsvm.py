"""LIBSVM and SVMlight: a label, then `index:value` for each cell that is not 0."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.tables.categorical import Categorical, number_text
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import check_width
from fedsom.tables.options import Reading
from fedsom.tables.readers.lines import Block, line_blocks, line_spans
from fedsom.tables.readers.source import Source

LABEL = "label"
_BLOCK = 2**24  # characters
_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
_ROW = re.compile(rf"\s*{_NUMBER}(,{_NUMBER})*(\s+qid:\d+)?(?P<cells>(\s+\d+:{_NUMBER})*)\s*(#.*)?")
_CLOCK = re.compile(r"\s+\d\d?:\d\d")
_JUDGED_LINES = 20
_MAX_UNUSED_COLUMNS = 2**14  # up to here, columns that no row sets are kept, as the pixels of an image must be


def is_libsvm(source: Source) -> bool:
    """Whether its first lines all have the form, and are not just a number and a time of day."""
    lines = [line for line in source.head_lines if not line.startswith("#")][:_JUDGED_LINES]
    if len(lines) == 1:
        lines = [lines[0].rpartition(" ")[0] or lines[0]]  # a long line may be cut short
    rows = [_ROW.fullmatch(line) for line in lines]
    cells = [row["cells"] for row in rows if row is not None]
    return len(cells) == len(lines) and any(cell and not _CLOCK.fullmatch(cell) for cell in cells)


def read_libsvm(source: Source, reading: Reading) -> Iterator[Chunk]:
    """Columns are named by their indices as written. The first field is the annotation `label`."""
    has_several_labels = any("," in line.split()[0] for line in source.head_lines if not line.startswith("#"))
    is_label_used = reading.known or reading.named_positions((LABEL,))
    advice = f"{source.file_name}: its first field is the column {LABEL!r}. To use it, say --label {LABEL}."
    with source.text(reading.encoding) as file:
        for block in line_blocks(file, _BLOCK):
            matrix, labels = _parse(block, has_several_labels)
            if len(labels):
                yield replace(_chunk(matrix, labels), notes=() if is_label_used else (advice,))


def libsvm_spans(source: Source, reading: Reading) -> list[range]:
    return line_spans(source)


def _parse(block: Block, has_several_labels: bool) -> tuple[sparse.csr_array, Categorical]:
    from sklearn.datasets import load_svmlight_file

    try:
        content = io.BytesIO(block.text.encode())
        matrix, labels = load_svmlight_file(content, zero_based=True, multilabel=has_several_labels)
    except (ValueError, OverflowError) as error:
        wrong = (number for number, line in block.numbered_lines() if line[0] != "#" and not _ROW.fullmatch(line))
        number = next(wrong, None)
        place = "A line" if number is None else f"Line {number:,}"
        raise FedsomError(f"{place} is not a row of LIBSVM ({str(error)[:100]}).") from None
    if has_several_labels:
        return sparse.csr_array(matrix), Categorical.of(",".join(map(number_text, some)) for some in labels)
    is_whole = np.array_equal(labels, np.rint(labels)) and np.abs(labels).max(initial=0) < 2**53
    return sparse.csr_array(matrix), Categorical.of_numbers(labels.astype(np.int64) if is_whole else labels)


def _chunk(matrix: sparse.csr_array, labels: Categorical) -> Chunk:
    if matrix.shape[1] <= _MAX_UNUSED_COLUMNS:
        first = int(matrix.indices.min(initial=1))  # most files count from 1
        indices = np.arange(first, matrix.shape[1])
        positions = matrix.indices - first
    else:
        indices, positions = np.unique(matrix.indices, return_inverse=True)
    check_width(len(indices))
    layout = (positions.astype(np.int32), matrix.indptr.astype(np.int32))
    numbers = sparse.csr_array((matrix.data, *layout), (matrix.shape[0], len(indices)))
    names = tuple(map(str, indices.tolist()))
    return Chunk(names, numbers, {LABEL: labels}, ragged=True, absent_is_zero=True)
