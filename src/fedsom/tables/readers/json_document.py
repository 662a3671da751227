"""A file that is one JSON value: an array of records, or a table in one of the shapes that pandas writes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TextIO

import pyarrow as pa

from fedsom.base.errors import FedsomError, listing
from fedsom.tables.arrow import column_of, from_arrow
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import HASH, check_width, numbered
from fedsom.tables.options import Reading
from fedsom.tables.readers.columnar import rows_per_chunk
from fedsom.tables.readers.json_lines import growing_starts
from fedsom.tables.readers.lines import LONGEST_LINE
from fedsom.tables.readers.records import read_records, record_plugin, table_of_records
from fedsom.tables.readers.source import Source

_BLOCK = 2**23  # characters
_START = re.compile(r'\s*(\{\s*"(?:[^"\\]|\\.)*"\s*:|\[\s*\{\s*"|\[\s*\[[^\]]*\]\s*,\s*\[)')
_AFTER_ITEM = re.compile(r"\s*([,\]])\s*")
_KEYS_OF_ROWS = ("data", "records", "rows", "results", "items", "features")
_decode = json.JSONDecoder().raw_decode


def is_json(source: Source) -> bool:
    is_named_delimited = source.suffix in (".csv", ".tsv") and not source.text_head.lstrip().startswith(("{", "[\n"))
    return not is_named_delimited and _START.match(source.text_head) is not None


def starts_with_file_record(source: Source) -> bool:
    """Whether it is JSON of any form whose first record a plugin claims."""
    if _START.match(source.text_head) is None:
        return False
    for text in growing_starts(source):
        with suppress(ValueError, RecursionError):
            return record_plugin(_decode(text.lstrip("[ \t\n"))[0]) is not None
    return False


def read_json(source: Source, reading: Reading) -> Iterator[Chunk]:
    """An array is read a block at a time, and an object whole."""
    with source.text(reading.encoding) as file:
        start = file.read(_BLOCK).lstrip()
        if not start:
            raise FedsomError("It is empty.")
        try:
            if start.startswith("["):
                yield from _array_chunks(_array_items(start[1:], file), source.file_name, reading)
            else:
                yield from _object_chunks(json.loads(start + file.read()), source.file_name, reading)
        except (json.JSONDecodeError, RecursionError) as error:
            raise FedsomError(f"It is not valid JSON ({str(getattr(error, 'msg', error))[:80]}).") from None


def _array_items(text: str, file: TextIO) -> Iterator[list[Any]]:
    """The items of an array whose bracket has been read, in lists of those that each block completes."""
    while True:
        more = file.read(_BLOCK)
        items, text, is_closed = _complete_items(text.lstrip(), is_last=not more)
        if items:
            yield items
        if is_closed:
            if (text + more).strip():
                raise FedsomError("It has more text after its JSON array.")
            return
        if len(text) > LONGEST_LINE:
            raise FedsomError(f"It has an item that is broken or too long: the limit is {LONGEST_LINE:,} characters.")
        text += more


def _complete_items(text: str, is_last: bool) -> tuple[list[Any], str, bool]:
    """The items that end within the text, the text after them, and whether the array ended."""
    if text.startswith("]"):
        return [], text[1:], True
    items: list[Any] = []
    position = 0
    while True:
        try:
            item, end = _decode(text, position)
            after = _AFTER_ITEM.match(text, end)
            if after is None:
                raise json.JSONDecodeError("Expecting , or ]", text, end)
        except json.JSONDecodeError:
            if is_last:
                raise
            return items, text[position:], False
        items.append(item)
        position = after.end()
        if after[1] == "]":
            return items, text[position:], True


def _array_chunks(batches: Iterator[list[Any]], source: str, reading: Reading) -> Iterator[Chunk]:
    n_before = 0
    for items in batches:
        if items and all(isinstance(item, list) for item in items):
            yield replace(_chunk_of_rows(items, numbered(len(items[0])), reading), named=False)
        elif items and all(isinstance(item, dict) for item in items):
            places = [f"Item {number:,}" for number in range(n_before + 1, n_before + len(items) + 1)]
            yield from read_records(items, places, source, reading)
        else:
            raise FedsomError("Its array must hold only objects, or only arrays of one length, to be a table.")
        n_before += len(items)


def _object_chunks(document: Any, source: str, reading: Reading) -> Iterator[Chunk]:
    if not isinstance(document, dict) or not document:
        raise FedsomError("It is JSON, but holds no table.")
    rows = _wrapped_rows(document, reading.member)
    if record_plugin(document) is not None:
        yield from read_records([document], ["Its record"], source, reading)
    elif isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        yield _chunk_of_rows(document["data"], document["columns"], reading)
    elif rows is not None:
        yield from _array_chunks(iter([rows]), source, reading)
    elif all(isinstance(value, dict) for value in document.values()) and _is_grid(document):
        yield from _chunks(_table_of_grid(document), reading)
    elif _are_columns(list(document.values())) and not reading.set_positions(tuple(document)):
        yield from _chunks(pa.table([column_of(values) for values in document.values()], list(document)), reading)
    else:
        yield from read_records([document], ["Its record"], source, reading)


def _wrapped_rows(document: dict[str, Any], member: str | None) -> list[Any] | None:
    """The records in an answer such as {"status": "ok", "data": [...]}, or under the key `member`."""
    if member is not None:
        if not isinstance(document.get(member), list):
            raise FedsomError(f"It has no array {member!r}. Its keys are {listing(document)}.")
        return list(document[member])
    for key, value in document.items():
        holds_records = isinstance(value, list) and bool(value) and isinstance(value[0], dict)
        if holds_records and (key in _KEYS_OF_ROWS or len(document) == 1):
            return list(value)
    return None


def _is_grid(document: dict[str, dict[str, Any]]) -> bool:
    """Whether its objects are the rows or the columns of a table, and not the parts of one record."""
    first_keys = list(next(iter(document.values())))
    return _are_ids(document) or all(_has_keys(inner, first_keys) for inner in document.values())


def _has_keys(inner: dict[str, Any], keys: list[str]) -> bool:
    return list(inner) == keys or inner.keys() == set(keys)  # the first test is much faster


def _table_of_grid(document: dict[str, dict[str, Any]]) -> pa.Table:
    """Row keys become the column `index`, unless they only number the rows."""
    inner_objects = list(document.values())
    first = inner_objects[0]
    if not _are_ids(first) and (_are_ids(document) or _mixes_text_and_numbers(first)):
        index = list(document)
        table = table_of_records(inner_objects)
    else:
        index = list(first)
        check_width(len(document))
        columns = [column_of(_values_in_order(inner, index)) for inner in inner_objects]
        table = pa.table(columns, list(document))
    if all(map(str.isdecimal, index)):
        return table
    return table.add_column(0, "index", column_of(index))


def _values_in_order(inner: dict[str, Any], keys: list[str]) -> list[Any]:
    return list(inner.values()) if list(inner) == keys else [inner.get(key) for key in keys]


def _mixes_text_and_numbers(inner: dict[str, Any]) -> bool:
    """As a row does, and a column does not."""
    return len({isinstance(value, str) for value in inner.values() if value is not None}) > 1


def _are_ids(keys: dict[str, Any]) -> bool:
    return all(key.isdecimal() or HASH.fullmatch(key) for key in keys)


def _are_columns(values: list[Any]) -> bool:
    return all(isinstance(value, list) for value in values) and len(set(map(len, values))) == 1


def _chunk_of_rows(rows: list[Any], names: Any, reading: Reading) -> Chunk:
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        raise FedsomError(f"Its rows must each be an array of {len(names):,} values.")
    columns = [column_of([row[position] for row in rows]) for position in range(len(names))]
    return from_arrow(pa.table(columns, [str(name) for name in names]), reading)


def _chunks(table: pa.Table, reading: Reading) -> Iterator[Chunk]:
    step = rows_per_chunk(table.num_columns)
    for start in range(0, len(table), step):
        yield from_arrow(table.slice(start, step), reading)
