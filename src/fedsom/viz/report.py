"""Filling the explorer from an atlas."""

from dataclasses import replace
from itertools import zip_longest

from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike, atomic_write
from fedsom.base.progress import log, progress
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.query.overview import overview
from fedsom.tables.table import Table
from fedsom.viz import page_notes
from fedsom.viz.column_choice import choose_columns, drawable_columns
from fedsom.viz.distributions import summarise
from fedsom.viz.explanations import explain_clusters
from fedsom.viz.explorer.page import Content, Page, render
from fedsom.viz.new_rows import new_rows_layer
from fedsom.viz.pixels import node_pictures
from fedsom.viz.route_graph import path_members, route_graph
from fedsom.viz.row_lists import PICTURE_BYTES, list_members, members_to_list
from fedsom.viz.sampling import NodeSample
from fedsom.viz.view_data import category_mix, cuts_of, graph_of, held_counts, label_mix, naming_mixes

MAX_COLUMNS = 250  # about what a menu can offer
MAX_CELLS = 12_000_000  # of the sample behind them, which are sorted in a few seconds
_MAX_NODE_COLUMNS = 150_000  # nodes x columns, each a histogram of some 50 bytes
_MIN_COLUMNS = 8
_MAX_PIXEL_COLUMNS = 64  # one pixel says little


def report(
    state: AtlasState,
    path: PathLike | None = None,
    new: Table | None = None,
    *,
    title: str = "Map",
    keep_rows: bool = True,
    min_count: int | None = None,
    epsilon: float | None = None,
    noise: bool = True,
    unit: str | None = None,
) -> Page:
    """The explorer, written to `path` if there is one. `new` rows are placed on it, as a layer.

    With `keep_rows=False` it holds only what sites would share. The options after it are then those of `Atlas`.
    """
    sharing_notes: list[str] = []
    if not keep_rows:
        from fedsom.federation.withholding import without_rows

        if new is not None:
            raise FedsomError("A page without rows cannot show new rows. Leave out either --no-rows or --new.")
        sharing_notes += page_notes.on_sharing(state)
        with progress("Applying the sharing rules"):
            state = without_rows(state, min_count, epsilon=epsilon, noise=noise, unit=unit)
    elif (min_count, epsilon, noise, unit) != (None, None, True, None):
        raise FedsomError(
            "min_count, epsilon, noise and unit are for a page without rows. Add --no-rows (keep_rows=False)."
        )

    new_rows = None if new is None else new_rows_layer(state, new)
    with progress("Drawing the page"):
        content = content_of(state, title, with_other_cuts=True)
        if state.reference is not None:
            content = _with_rows(content, state, state.reference)
        content = replace(content, new_rows=new_rows)
        shortfalls = tuple(page_notes.on_lists(state, content))
        badge = page_notes.badge(state, has_new_rows=new is not None)
        page = render(replace(content, badge=badge, notes=(*shortfalls, *sharing_notes, *content.notes)))
    for note in shortfalls:
        log.warning(note)
    if path is not None:
        with atomic_write(path) as file:
            file.write(page.html.encode())
    return page


def content_of(state: AtlasState, title: str, with_other_cuts: bool) -> Content:
    """All of a page that names no row."""
    schema = state.pipeline.schema
    graph = graph_of(state)
    cuts = cuts_of(state, graph)
    explanations = explain_clusters(state, cuts, with_other_cuts)
    by_rank = zip_longest(*list(explanations.values())[: state.n_clusters])
    explained_columns = [difference.column for rank in by_rank for difference in rank if difference is not None]

    drawable = drawable_columns(schema, with_sets=state.prototypes is None)  # a mean does not give an item's share
    max_columns = _max_columns(state)
    sample = NodeSample.of(state, MAX_CELLS // max(1, min(max_columns, len(drawable))))
    columns = summarise(schema, sample, choose_columns(schema, sample, drawable, explained_columns, max_columns))
    categories = [column.name for column in columns.columns if column.name in schema.categories]
    return Content(
        title=title,
        summary=page_notes.summary(state),
        badge=page_notes.badge(state, has_new_rows=False),
        notes=tuple(page_notes.on_figures(state, sample, columns, len(drawable))),
        trust=tuple(str(overview(state).trust or "").splitlines()),
        sharing=page_notes.sharing(state),
        graph=graph,
        cuts=cuts,
        n_clusters=state.n_clusters,
        count_note=state.hierarchy.note(),
        explanations=explanations,
        labels=label_mix(state),
        mixes=(*naming_mixes(state), *(category_mix(state, sample, name) for name in categories)),
        u_matrix=state.node_map.u_matrix().ravel(),
        columns=columns,
        absent_columns=tuple(page_notes.absent_columns(state, columns)),
        node_pictures=node_pictures(state, PICTURE_BYTES) if schema.image_shape else None,
        held_counts=held_counts(state),
    )


def _with_rows(content: Content, state: AtlasState, reference: ReferenceRows) -> Content:
    """The content with the members, and with the paths between them."""
    schema = state.pipeline.schema
    listed = members_to_list(reference, needed=path_members(reference))
    own_columns = None
    if state.prototypes is not None:  # a path is of rows, so its shifts must owe nothing to the sites' means
        max_columns = _max_columns(state)
        sample = NodeSample.of_reference(reference, state.node_map.lattice.size, MAX_CELLS // max_columns)
        chosen = choose_columns(schema, sample, drawable_columns(schema), (), max_columns)
        own_columns = summarise(schema, sample, chosen)
    members = list_members(schema, reference, listed)
    return replace(content, members=members, routes=route_graph(reference, listed, own_columns))


def _max_columns(state: AtlasState) -> int:
    by_kind = _MAX_PIXEL_COLUMNS if state.pipeline.schema.image_shape else MAX_COLUMNS
    by_size = max(_MIN_COLUMNS, _MAX_NODE_COLUMNS // state.node_map.lattice.size)
    return min(by_kind, by_size)
