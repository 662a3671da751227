"""A request's body as a table. Nothing in it is taken for a path, run, or written to disk."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated, Any

import anyio
from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from fedsom.base.errors import FedsomError
from fedsom.server import limits
from fedsom.server.limits import TooLargeError
from fedsom.server.table_worker import TableWorker
from fedsom.tables.options import Reading
from fedsom.tables.readers.inputs import Input
from fedsom.tables.readers.part import FileChunk, Part, Stamp
from fedsom.tables.readers.parts import SamplesPart
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table, as_table

_NAME = "the request"
_ROWS_ADVICE = 'Send a JSON list of rows, such as [{"size": 12}], or a file\'s bytes as application/octet-stream.'

# JSON rows may each name other columns, so their table can have as many cells as rows x bytes. Up to this product they
# are read in the service itself, which spares a single row the trip to the worker.
_MAX_CELLS_READ_HERE = 2**24

# For the OpenAPI description.
BODY_DESCRIPTION = {
    "requestBody": {
        "required": True,
        "description": "Rows as JSON, or the bytes of a table. For a map of files, also the bytes of one sample.",
        "content": {
            "application/json": {
                "schema": {"type": "array", "items": {"anyOf": [{"type": "object"}, {"type": "array", "items": {}}]}}
            },
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        },
    }
}


@dataclass(frozen=True)
class Upload:
    content: bytes
    is_json: bool
    worker: TableWorker

    def table(self, schema: Schema, max_rows: int = limits.MAX_ROWS) -> Table:
        """Its rows for a map with this schema. A sample is left to the worker that extracts files."""
        if not self.content:
            raise FedsomError(f"The request has no body. {_ROWS_ADVICE}")
        if not self.is_json:
            table = as_table(self.content)
            is_sample = bool(schema.extractors) and isinstance(table.for_records().parts[0], SamplesPart)
            return table if is_sample else self._read_by_worker(self.content, max_rows)
        rows = _parse_rows(self.content)
        if len(rows) > max_rows:
            raise TooLargeError(f"This request may hold {max_rows:,} rows, and has {len(rows):,}. Send them in parts.")
        is_small = len(rows) * len(self.content) <= _MAX_CELLS_READ_HERE
        return as_table(rows) if is_small else self._read_by_worker(rows, max_rows)

    def _read_by_worker(self, source: bytes | list[Any], max_rows: int) -> Table:
        return Table(Input(_NAME, (), (_WorkerPart(self.worker, source, max_rows),)))


@dataclass(frozen=True, eq=False)
class _WorkerPart(Part):
    worker: TableWorker
    source: bytes | list[Any]
    max_rows: int
    stamps: tuple[Stamp, ...] = ()
    _chunks: dict[Reading, list[FileChunk]] = field(default_factory=dict)  # for a second pass

    def read(self, reading: Reading) -> Iterator[FileChunk]:
        if reading not in self._chunks:
            chunks = self.worker.read(self.source, reading, self.max_rows)
            self._chunks[reading] = [FileChunk(_NAME, chunk) for chunk in chunks]
        return iter(self._chunks[reading])


async def _receive(request: Request) -> Upload:
    """The body, if it is within the limits of size and time."""
    media_type, _, _ = request.headers.get("content-type", "").partition(";")
    is_json = media_type.strip().lower() == "application/json"
    max_bytes = limits.MAX_JSON_BYTES if is_json else limits.MAX_BODY_BYTES
    too_large = TooLargeError(
        f"The body is over the limit of {max_bytes >> 20} MB for {'JSON' if is_json else 'a file'}."
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    content = bytearray()
    try:
        with anyio.fail_after(limits.SECONDS_TO_SEND):
            async for piece in request.stream():
                content += piece
                if len(content) > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect) as error:
        reason = f"The body did not arrive within {limits.SECONDS_TO_SEND:g} s."
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, reason) from error
    return Upload(bytes(content), is_json, request.app.state.table_worker)


Body = Annotated[Upload, Depends(_receive)]


def _parse_rows(content: bytes) -> list[Any]:
    """A list of objects or a list of lists. `Atlas` would take a string, or a list of them, for file names."""
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise FedsomError(f"The body is not JSON ({str(error)[:200]}). {_ROWS_ADVICE}") from error
    rows = [parsed] if isinstance(parsed, dict) else parsed
    if not isinstance(rows, list) or set(map(type, rows)) not in ({dict}, {list}):
        raise FedsomError(f"The body holds no rows. {_ROWS_ADVICE}")
    return rows
