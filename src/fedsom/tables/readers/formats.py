"""The registry of formats, and which of them a file has.

A plugin (see `fedsom.base.lazy`) makes rows of files that hold no table. It is a module with four functions:

- `claims_record(record) -> bool`: whether JSON records that start with this one are its own.
- `read_records(records, places, source, reading) -> Iterable[Chunk]`, which may run in another process.
- `claims_file(head) -> bool`: whether a file that starts with these bytes, and is no table, is a sample.
- `read_files(paths_or_bytes, reading) -> Iterator[Chunk]`: a row for each sample.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from fedsom.base.errors import FedsomError
from fedsom.base.lazy import table_format_plugins
from fedsom.base.threads import thread_count
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers import arff, arrays, avclass, columnar, json_document, json_lines, libsvm, workbook, zeek
from fedsom.tables.readers.delimited import delimited_spans, read_delimited
from fedsom.tables.readers.source import Source
from fedsom.tables.readers.sqlite import read_sqlite
from fedsom.tables.readers.unreadable import refusal

_CLAIMED_BYTES = 4096

pa.set_cpu_count(min(pa.cpu_count(), thread_count()))  # Arrow counts the host's cores, even under a quota


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[Source, Reading], Iterator[Chunk]]
    recognizes: Callable[[Source], bool]  # by the content, which goes before the name
    suffixes: tuple[str, ...] = ()
    spans: Callable[[Source, Reading], list[range]] | None = None  # shares of a file that can be read on their own
    count: Callable[[Source, Reading], int | None] | None = None  # its rows, if they need not be read for that


PARQUET = Format("Parquet", columnar.read_parquet, columnar.is_parquet, (".parquet", ".pq"), columnar.parquet_spans)
RAW = Format("raw float32", arrays.read_raw, arrays.is_raw, (), arrays.raw_spans, arrays.count_raw)
DELIMITED = Format("delimited text", read_delimited, lambda source: False, (".csv", ".tsv"), delimited_spans)
FORMATS = (
    PARQUET,
    Format("Feather", columnar.read_feather, columnar.is_feather, (".feather", ".arrow")),
    Format(
        "a NumPy array",
        arrays.read_npy,
        lambda source: source.head.startswith(b"\x93NUMPY"),
        (".npy",),
        arrays.npy_spans,
        arrays.count_npy,
    ),
    Format("NumPy arrays", arrays.read_npz, arrays.is_npz, (".npz",), count=arrays.count_npz),
    Format("a workbook", workbook.read_workbook, workbook.is_workbook, (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
    Format("SQLite", read_sqlite, lambda source: source.head.startswith(b"SQLite format 3\0"), (".sqlite", ".sqlite3")),
    Format("a Zeek log", zeek.read_zeek, zeek.is_zeek),
    Format("ARFF", arff.read_arff, arff.is_arff, (".arff",)),
    Format("AVClass output", avclass.read_avclass, avclass.is_avclass),
    Format("LIBSVM", libsvm.read_libsvm, libsvm.is_libsvm, (".libsvm", ".svm", ".svmlight"), libsvm.libsvm_spans),
    Format(
        "JSON Lines",
        json_lines.read_json_lines,
        json_lines.is_json_lines,
        json_lines.SUFFIXES,
        json_lines.json_lines_spans,
    ),
    Format("JSON", json_document.read_json, json_document.is_json, (".json",)),
    DELIMITED,
)


def stated_format(source: Source) -> Format | None:
    """The format that the content shows or else, unless the content shows something else, that the name says."""
    if (found := _recognized_format(source)) is not None:
        return found
    if is_sample(source) or refusal(source) is not None:
        return None
    return next((candidate for candidate in FORMATS if source.suffix in candidate.suffixes), None)


def find_format(source: Source, reading: Reading) -> Format:
    """As `stated_format`. Any other file is raw numbers or delimited text, or is refused by its name."""
    if (found := stated_format(source)) is not None:
        return found
    if reading.width is not None and RAW.recognizes(source):
        return RAW  # floats may by chance start as any other kind of file does
    if (reason := refusal(source)) is not None:
        raise FedsomError(reason)
    if RAW.recognizes(source) or (reading.width is not None and source.is_binary):
        return RAW
    return DELIMITED


def is_sample(source: Source) -> bool:
    """Whether it is no table, and a plugin makes a row of it."""
    is_claimed = any(plugin.claims_file(source.head[:_CLAIMED_BYTES]) for plugin in table_format_plugins())
    return is_claimed and _recognized_format(source) is None


def _recognized_format(source: Source) -> Format | None:
    return next((candidate for candidate in FORMATS if candidate.recognizes(source)), None)
