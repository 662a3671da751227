"""JSON Lines: plain records by Arrow's threads, and records of files by a process for each core."""

import json
import multiprocessing
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

import pyarrow as pa

from fedsom.base.errors import FedsomError
from fedsom.base.threads import thread_count
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.in_order import map_in_threads, results_in_order
from fedsom.tables.readers.lines import LONGEST_LINE, Block, line_blocks, line_spans
from fedsom.tables.readers.records import ragged_chunk, read_records, record_plugin, table_of_records
from fedsom.tables.readers.source import HEAD_BYTES, Source

SUFFIXES = (".jsonl", ".ndjson")
_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_BLOCK = 2**23  # characters
_PROBE_CHARACTERS = 2**16  # of the lines from which the types of columns are first taken
_MIN_BLOCKS_FOR_PROCESSES = 4  # fewer are read before the processes have started
_IDLE_SECONDS = 30  # processes wait this long for the next pass


def is_json_lines(source: Source) -> bool:
    """Whether its first line is a whole object, and its name or a second line says that it is one of many."""
    if not _without_comments(source.text_head).lstrip().startswith("{"):
        return False
    for text in growing_starts(source):
        first, _, rest = _without_comments(text).lstrip().partition("\n")
        if rest.strip():
            has_second = source.suffix in SUFFIXES or rest.lstrip().startswith("{")
            return has_second and first.rstrip().endswith("}")
    return source.suffix in SUFFIXES


def growing_starts(source: Source) -> Iterator[str]:
    """Ever longer starts of the text, until one is all of it or longer than any line may be."""
    n_bytes = HEAD_BYTES
    length = -1
    while n_bytes <= 4 * LONGEST_LINE and len(text := source.peek_text(n_bytes)) > length:
        yield text
        length = len(text)
        n_bytes *= 4


def read_json_lines(source: Source, reading: Reading) -> Iterator[Chunk]:
    with source.text(reading.encoding) as file:
        blocks = _filled_blocks(file)
        first = next(blocks, None)
        if first is None:
            raise FedsomError("It is empty.")
        blocks_again = chain([first], blocks)
        if record_plugin(_parse(*next(first.numbered_lines()))) is None:
            yield from map_in_threads(partial(ragged_chunk, reading=reading), _plain_tables(blocks_again))
            return
        read = partial(_record_chunks, source.file_name, reading)
        is_on_cluster = source.span is not None or multiprocessing.current_process().daemon
        for chunks in map(read, blocks_again) if is_on_cluster else _map_in_processes(read, blocks_again):
            yield from chunks


def json_lines_spans(source: Source, reading: Reading) -> list[range]:
    return line_spans(source)


def _filled_blocks(file: TextIO) -> Iterator[Block]:
    for block in line_blocks(file, _BLOCK):
        text = _without_comments(block.text)
        if text and not text.isspace():
            yield Block(text, block.first_line)


def _without_comments(text: str) -> str:
    """With each line that starts with # emptied. A quick test comes first, since the pattern is slow."""
    has_comments = "#" in text and (text.startswith("#") or "\n#" in text)
    return _COMMENT.sub("", text) if has_comments else text


def _parse(number: int, line: str) -> dict[str, Any]:
    reason = ""
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            return record
    except (ValueError, RecursionError) as error:
        reason = f" ({str(getattr(error, 'msg', error))[:80]})"
    raise FedsomError(f"Line {number:,} is not a JSON object{reason}. JSON Lines has one object on each line.")


def _plain_tables(blocks: Iterator[Block]) -> Iterator[pa.Table]:
    """Arrow reads a block if it has only the keys and types seen so far. Else Python does, and its types are learnt.

    Arrow is never left to infer types: it would rewrite text that looks like a date, and round long integers.
    """
    schema = None
    for block in blocks:
        if schema is None:
            schema = _schema_at_start(block)
        table = None if schema is None else _arrow_table(block, schema)
        if table is None:
            table = _python_table(block)
            schema = _wider_schema(schema, table.schema)
        yield table


def _schema_at_start(block: Block) -> pa.Schema | None:
    """None if the block is so short that Python may as well read all of it."""
    end = block.text.find("\n", block.text.find("{") + _PROBE_CHARACTERS)
    return None if end < 0 else _python_table(Block(block.text[:end], block.first_line)).schema


def _python_table(block: Block) -> pa.Table:
    return table_of_records([_parse(number, line) for number, line in block.numbered_lines()])


def _arrow_table(block: Block, schema: pa.Schema) -> pa.Table | None:
    import pyarrow.json

    data = block.text.encode()
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(block_size=len(data) // (2 * thread_count()) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None


def _wider_schema(old: pa.Schema | None, new: pa.Schema) -> pa.Schema:
    if old is not None:
        with suppress(pa.ArrowException):
            return pa.unify_schemas([old, new], promote_options="permissive")
    return new


def _record_chunks(source: str, reading: Reading, block: Block) -> list[Chunk]:
    lines = list(block.numbered_lines())
    records = [_parse(number, line) for number, line in lines]
    places = [f"Line {number:,}" for number, _ in lines]
    if record_plugin(records[0]) is None:
        raise FedsomError(f"{places[0]} is not a record of a file, as the lines above it are.")
    return list(read_records(records, places, source, reading))


def _map_in_processes(read: Callable[[Block], list[Chunk]], blocks: Iterator[Block]) -> Iterator[list[Chunk]]:
    """In order. Parsing JSON holds the GIL, so threads would not help."""
    n_processes = thread_count()
    first_blocks = list(islice(blocks, _MIN_BLOCKS_FOR_PROCESSES))
    if n_processes == 1 or len(first_blocks) < _MIN_BLOCKS_FOR_PROCESSES:
        yield from map(read, chain(first_blocks, blocks))
        return
    # Unlike the standard library's, these processes do not run the caller's script again.
    from joblib.externals.loky import get_reusable_executor  # type: ignore[import-untyped]

    pool = get_reusable_executor(n_processes, timeout=_IDLE_SECONDS)
    yield from results_in_order(partial(pool.submit, read), chain(first_blocks, blocks), 2 * n_processes + 1)
