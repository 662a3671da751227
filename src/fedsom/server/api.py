"""The routes under /api: each is one call to `Atlas`."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Query, Response, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from fedsom.base.display import plain
from fedsom.base.errors import FedsomError
from fedsom.query.select import NEW, parse_selector
from fedsom.server import limits
from fedsom.server.guard import HEALTH_PATH
from fedsom.server.served_map import Served, Snapshot
from fedsom.server.uploads import BODY_DESCRIPTION, Body
from fedsom.tables.table import Table
from fedsom.verdicts.novelty import FALSE_ALARMS
from fedsom.viz.note_taking import collecting_notes

NOTES_HEADER = "Fedsom-Notes"
_MAX_NOTES = 8  # with `_MAX_NOTE_LENGTH`, well within what clients allow a header
_MAX_NOTE_LENGTH = 300
_MAX_COLUMNS = 100
_SELECTOR = "id:ID (its start is enough), label:NAME, cluster:NUMBER, node:NUMBER or site:NAME"

health_router = APIRouter()
router = APIRouter(prefix="/api", dependencies=[Security(HTTPBearer(auto_error=False))])  # `Guard` checks the token


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)  # a misspelt option is refused, not ignored


class _Subject(_Options):
    what: str = Field(description=_SELECTOR)


class _RowOptions(_Options):
    id: str | None = Field(None, description="The column that names each row, if it is not the map's own.")


class PlaceOptions(_RowOptions):
    false_alarms: float = Field(FALSE_ALARMS, description="The share of ordinary rows to call unfamiliar.")


class _NeighborOptions(_Options):
    k: int = Field(10, ge=1, le=limits.MAX_NEIGHBORS)
    radius: float | None = Field(None, description="Search only the row's node and those this near on the map.")
    other_label: bool = Field(False, description="Search only rows of other labels.")
    show: list[str] = Field([], description="Annotations to add as columns.")


class _ExplainOptions(_Options):
    vs: str | None = Field(None, description=f"Compare with this rather than with the rest: {_SELECTOR}")
    n_columns: int = Field(8, ge=1, le=_MAX_COLUMNS)
    format: Literal["text", "sql", "yara"] = Field("text", description="With sql or yara, `program` is the rule.")


class _PathOptions(_Options):
    end: str = Field(description=_SELECTOR)
    cost: Literal["smooth", "dispersion"] = "smooth"
    power: float | None = None
    sparse_cost: float = 1.0
    within: str | None = Field(None, description="Pass only the rows of this label, cluster or site.")
    show: list[str] = Field([], description="Annotations to give for each step.")


class NeighborsOfHeld(_NeighborOptions, _Subject): ...


class NeighborsOfNew(_NeighborOptions, _RowOptions): ...


class ExplainHeld(_ExplainOptions, _Subject): ...


class ExplainNew(_ExplainOptions, _RowOptions): ...


class PathFromHeld(_PathOptions):
    start: str = Field(description=_SELECTOR)


class PathFromNew(_PathOptions, _RowOptions): ...


@health_router.get(HEALTH_PATH)
def health(served: Served) -> dict[str, str]:
    """Whether the map can be read. It needs no token."""
    served.current()
    return {"status": "ok"}


@router.get("/info")
def info(served: Served) -> Response:
    """What the map holds, its clusters, and how far to trust its verdicts, as `fedsom info --json` gives them."""
    return _answer(served, lambda snapshot: snapshot.atlas.overview())


@router.post("/place", openapi_extra=BODY_DESCRIPTION)
def place(served: Served, body: Body, options: Annotated[PlaceOptions, Query()]) -> Response:
    """A list with an object for each row, in order, that has the columns of `fedsom place`."""
    return _answer(
        served, lambda snapshot: snapshot.atlas.place(body.table(snapshot.schema), options.id, options.false_alarms)
    )


@router.get("/neighbors")
def neighbors(served: Served, options: Annotated[NeighborsOfHeld, Query()]) -> Response:
    """The known rows nearest to a row of the map, as a list of objects."""
    return _answer(served, lambda snapshot: _neighbors(snapshot, _selector(options.what), options))


@router.post("/neighbors", openapi_extra=BODY_DESCRIPTION)
def neighbors_of_new_rows(served: Served, body: Body, options: Annotated[NeighborsOfNew, Query()]) -> Response:
    """The known rows nearest to each row of the body, as a list of objects."""
    return _answer(
        served, lambda snapshot: _neighbors(snapshot, _rows(snapshot, body, options, limits.MAX_QUERIES), options)
    )


@router.get("/explain")
def explain(served: Served, options: Annotated[ExplainHeld, Query()]) -> Response:
    """What sets some rows of the map apart, as `fedsom explain --json` gives it."""
    return _answer(served, lambda snapshot: _explain(snapshot, _selector(options.what), options))


@router.post("/explain", openapi_extra=BODY_DESCRIPTION)
def explain_new_rows(served: Served, body: Body, options: Annotated[ExplainNew, Query()]) -> Response:
    """What sets the rows of the body apart."""
    return _answer(
        served, lambda snapshot: _explain(snapshot, _rows(snapshot, body, options, limits.MAX_ROWS), options)
    )


@router.get("/path")
def path(served: Served, options: Annotated[PathFromHeld, Query()]) -> Response:
    """Real rows from `start` to `end`, as `fedsom path --json` gives them."""
    return _answer(served, lambda snapshot: _path(snapshot, _selector(options.start), options))


@router.post("/path", openapi_extra=BODY_DESCRIPTION)
def path_from_new_row(served: Served, body: Body, options: Annotated[PathFromNew, Query()]) -> Response:
    """Real rows from the one row of the body to `end`."""
    return _answer(
        served, lambda snapshot: _path(snapshot, _rows(snapshot, body, options, limits.MAX_QUERIES), options)
    )


def _neighbors(snapshot: Snapshot, what: str | Table | None, options: _NeighborOptions) -> pd.DataFrame:
    return snapshot.atlas.neighbors(
        what, options.k, radius=options.radius, other_label=options.other_label, show=options.show
    )


def _explain(snapshot: Snapshot, what: str | Table | None, options: _ExplainOptions) -> object:
    return snapshot.atlas.explain(what, _selector(options.vs), options.n_columns, options.format)


def _path(snapshot: Snapshot, start: str | Table | None, options: _PathOptions) -> object:
    return snapshot.atlas.path(
        start,
        _selector(options.end),
        options.cost,
        power=options.power,
        sparse_cost=options.sparse_cost,
        within=_selector(options.within),
        show=options.show,
    )


def _selector(text: str | None) -> str | None:
    """The text, if it points at rows of the map. `Atlas` would take any other for the name of a file."""
    if text is not None and parse_selector(text).kind == NEW:
        raise FedsomError(f"{text[:80]!r} points at nothing. Write {_SELECTOR}. New rows go in the body of a POST.")
    return text


def _rows(snapshot: Snapshot, body: Body, options: _RowOptions, max_rows: int) -> Table:
    return body.table(snapshot.schema, max_rows).with_roles(id=options.id)


def _answer(served: Served, question: Callable[[Snapshot], Any]) -> Response:
    """The question's result as JSON, with the notes that a command would print in a header."""
    snapshot = served.current()
    with collecting_notes() as notes:
        result = question(snapshot)
    shortened = [note[:_MAX_NOTE_LENGTH] for note in notes[:_MAX_NOTES]]
    headers = {NOTES_HEADER: json.dumps(shortened)} if notes else None
    return Response(json.dumps(_as_plain(result), allow_nan=False), media_type="application/json", headers=headers)


def _as_plain(result: Any) -> Any:
    if not isinstance(result, pd.DataFrame):
        return plain(result)
    lines = result.to_numpy(object, na_value=None).tolist()
    return [dict(zip(result.columns, plain(line), strict=True)) for line in lines]
