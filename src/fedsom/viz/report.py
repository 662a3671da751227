"""Filling the explorer from an atlas."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike, atomic_write
from fedsom.base.progress import progress
from fedsom.model.state import AtlasState
from fedsom.query.overview import overview
from fedsom.tables.table import Table
from fedsom.viz.cuts import cuts_of
from fedsom.viz.distributions import Sample, column_starts, summarise, telling_columns
from fedsom.viz.explorer.page import Content, Page, render
from fedsom.viz.row_lists import arrivals_of, list_members, member_pictures, routes_of
from fedsom.viz.scene import Columns, Levels, Listing, NewRowsLayer, Pictures, Routes
from fedsom.viz.view_data import category_mix, ground_of, label_mix, naming_mixes, node_images, pixels_of

MAX_COLUMNS, MAX_NODE_COLUMNS, MAX_CELLS = 250, 150_000, 12_000_000
_MAX_PIXEL_COLUMNS, _MEAN_IMAGE_SIDE = 64, 32


def report(
    state: AtlasState,
    path: PathLike | None = None,
    new: Table | None = None,
    *,
    title: str = "Map",
    keep_rows: bool = True,
    min_count: int | None = None,
) -> Page:
    """The explorer, written to `path` if there is one. `new` rows are placed on it, as a layer.

    With `keep_rows=False` it holds only what sites would share, under the rule of `min_count` rows (5).
    """
    notes = list[str]()
    if not keep_rows:
        from fedsom.federation.withholding import without_rows

        if new is not None:
            raise FedsomError("A page without rows cannot show new rows. Leave out either --no-rows or --new.")
        with progress("Applying the sharing rules"):
            shared = without_rows(state, min_count)
        notes, state = [*_changes(state, shared)], shared
    elif min_count is not None:
        raise FedsomError("min_count is for a page without rows. Add --no-rows (keep_rows=False).")
    arrivals = None if new is None else arrivals_of(state, new)
    with progress("Drawing the page"):
        content = content_of(state, arrivals, title)
        page = render(replace(content, notes=(*content.notes, *notes)))
    if path is not None:
        with atomic_write(path) as file:
            file.write(page.html.encode())
    return page


def content_of(state: AtlasState, arrivals: NewRowsLayer | None, title: str) -> Content:
    schema, lattice, ground = state.pipeline.schema, state.node_map.lattice, ground_of(state)
    most = min(_MAX_PIXEL_COLUMNS if schema.image_shape else MAX_COLUMNS, max(8, MAX_NODE_COLUMNS // lattice.size))
    sample = Sample.of(state, MAX_CELLS // min(most, len(column_starts(schema))))
    columns = summarise(schema, sample, telling_columns(schema, sample, state.clusters, most))
    categories = [column.name for column in columns.columns if isinstance(column, Levels) and not column.is_flag]
    listing, routes, pictures = None, None, None
    if state.reference is not None:
        listing, listed = list_members(state.reference)
        routes = routes_of(state.reference, listed)
        pictures = member_pictures(schema, state.reference, listed) if schema.image_shape else None
    elif schema.image_shape:
        nodes, rows = node_images(state)
        pictures = Pictures(pixels_of(schema, rows, _MEAN_IMAGE_SIDE), nodes)
    privacy, explanation = _privacy(state, arrivals)
    return Content(
        title=title,
        summary=f"{state.n_rows:,} rows \N{MIDDLE DOT} {schema.width:,} features \N{MIDDLE DOT} encoder "
        f"{state.pipeline.name} \N{MIDDLE DOT} {'x'.join(map(str, lattice.shape))} nodes",
        privacy=privacy,
        is_shareable=state.reference is None and arrivals is None,
        notes=(explanation, *_limits(state, sample, columns, listing, routes, pictures, arrivals)),
        trust=tuple(str(overview(state).trust or "").splitlines()),
        ground=ground,
        cuts=cuts_of(state.hierarchy, state.n_clusters, lattice, ground),
        n_clusters=state.n_clusters,
        labels=label_mix(state),
        mixes=(*naming_mixes(state), *(category_mix(state, name) for name in categories)),
        u_matrix=state.node_map.u_matrix().ravel(),
        columns=columns,
        members=listing,
        routes=routes,
        pictures=pictures,
        arrivals=arrivals,
    )


def _privacy(state: AtlasState, arrivals: NewRowsLayer | None) -> tuple[str, str]:
    if state.reference is not None:
        return "Holds rows", "This page holds ids, labels and values of rows. Share it as you would share the table."
    if arrivals is not None:
        return "Holds new rows", "This page holds no row of the map, but it does hold the new rows' ids and values."
    return "No rows", "This page holds no rows or ids, only counts and means of groups of rows, as a site shares them."


def _changes(state: AtlasState, shared: AtlasState) -> Iterator[str]:
    if state.prototypes is None:
        yield "Nodes and clusters were worked out again from those means, so they differ from the map's own."
        if not state.holds_all_rows:
            yield "The map keeps only a sample of its rows, so these counts are estimates."
        elif shared.n_rows < state.n_rows:
            yield "Sites with too few rows are left out."


def _limits(
    state: AtlasState,
    sample: Sample,
    columns: Columns,
    listing: Listing | None,
    routes: Routes | None,
    pictures: Pictures | None,
    arrivals: NewRowsLayer | None,
) -> Iterator[str]:
    """Whatever the page leaves out, it says."""
    reference, lattice, n_columns = state.reference, state.node_map.lattice, len(column_starts(state.pipeline.schema))
    if state.prototypes is not None:
        yield "Columns are summarised from means of several rows each, so their spread looks narrower than it is."
        if state.label_counts.levels:
            yield "Label counts are rounded down, and the remainders are spread over nearby nodes or withheld."
    elif len(sample.nodes) < sample.sizes.sum():
        yield f"Columns are summarised from {len(sample.nodes):,} of {sample.sizes.sum():,} distinct rows."
    if len(columns.columns) < n_columns:
        yield f"Of {n_columns:,} columns, it has {len(columns.columns):,}: those that vary most across the map."
    if reference is not None and listing is not None and routes is not None:
        if state.prototypes is not None:
            yield f"The counts came from sites. Members and paths are of the {len(reference):,} rows added since."
        elif len(listing.nodes) < state.n_rows:
            yield (
                f"Counts cover all {state.n_rows:,} rows. Lists, search and downloads have {len(listing.nodes):,} of "
                "them, the most central of each node; fedsom fit --assignments writes them all."
            )
        if pictures is not None and len(pictures.owners) < len(listing.nodes):
            yield f"It has images of {len(pictures.owners):,} rows, the most central of each node."
        if len(routes.nodes) < np.count_nonzero(np.bincount(reference.nodes)):
            yield f"Paths here keep to the {len(routes.nodes):,} fullest nodes, so fedsom path may find another."
    if arrivals is not None and len(arrivals.novelty) < arrivals.triage.n_rows:
        yield (
            f"Counts cover all {arrivals.triage.n_rows:,} new rows. Their lists have {len(arrivals.novelty):,}, the "
            "most novel of each group and verdict; fedsom place writes them all."
        )
    if lattice.wrapped or sum(side > 1 for side in lattice.shape) > 2:
        yield "Edges that wrap around the map or join two slices are not drawn."
