"""The explorer, and the routes that only it calls. Their answers are packed for it, and are no public interface."""

import io
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import HTMLResponse, PlainTextResponse, StreamingResponse

from fedsom.server import limits
from fedsom.server.guard import PAGE_PATH
from fedsom.server.served_map import Served, Snapshot
from fedsom.server.uploads import Body
from fedsom.tables.csv_output import Columns, write_batches
from fedsom.viz.served import Choice

router = APIRouter(include_in_schema=False, default_response_class=PlainTextResponse)


def _pages_own_snapshot(served: Served, version: str) -> Snapshot:
    """Answers from another version would not fit the nodes and counts that the page holds."""
    snapshot = served.current()
    if snapshot.tag != version:
        raise HTTPException(HTTPStatus.CONFLICT, "The map has changed since this page was opened. Reload the page.")
    return snapshot


OwnSnapshot = Annotated[Snapshot, Depends(_pages_own_snapshot)]
Chosen = Annotated[Choice, Depends()]


@router.get(PAGE_PATH, response_class=HTMLResponse)
def page(served: Served) -> str:
    return served.current().explorer.page().html


@router.get("/page/members")
def members(snapshot: OwnSnapshot, choice: Chosen, limit: Annotated[int, Query(ge=1, le=limits.MAX_QUERIES)]) -> str:
    return snapshot.explorer.members(choice, limit)


@router.get("/page/members.csv")
def download(snapshot: OwnSnapshot, choice: Chosen) -> StreamingResponse:
    return StreamingResponse(_csv_pieces(snapshot.explorer.member_batches(choice)), media_type="text/csv")


@router.get("/page/find")
def find(snapshot: OwnSnapshot, text: str, node: int | None = None) -> str:
    return snapshot.explorer.find(text, node)


@router.get("/page/differences")
def differences(snapshot: OwnSnapshot, choice: Chosen) -> str:
    return snapshot.explorer.differences(choice)


@router.get("/page/path")
def path(snapshot: OwnSnapshot, start: int, end: int) -> str:
    return snapshot.explorer.path(start, end)


@router.post("/page/new")
def new_rows(snapshot: OwnSnapshot, body: Body) -> str:
    return snapshot.explorer.new_rows(body.table(snapshot.schema))


def _csv_pieces(batches: Iterable[Columns]) -> Iterator[bytes]:
    """One piece for each batch. Only the first has the header."""
    for number, batch in enumerate(batches):
        header = io.BytesIO()
        write_batches([{name: column.take(np.zeros(0, int)) for name, column in batch.items()}], header)
        piece = io.BytesIO()
        write_batches([batch], piece)
        yield piece.getvalue()[header.tell() if number else 0 :]
