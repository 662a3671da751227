"""What a page says of itself. Whatever it leaves out, it says."""

from collections.abc import Iterator

import numpy as np

from fedsom.base.errors import listing
from fedsom.model.state import AtlasState
from fedsom.viz.explorer.page import Badge, Content, Sharing
from fedsom.viz.row_lists import member_cells
from fedsom.viz.sampling import NodeSample
from fedsom.viz.scene import Distributions

_MAX_ABSENT_COLUMNS = 20_000  # their names take some hundreds of KB


def summary(state: AtlasState) -> str:
    shape = "x".join(map(str, state.node_map.lattice.shape))
    rows = f"{state.n_rows:,} rows" if state.prototypes is None else f"about {state.n_rows:,} rows"
    parts = (rows, f"{state.pipeline.schema.width:,} features", f"encoder {state.pipeline.name}", f"{shape} nodes")
    return " \N{MIDDLE DOT} ".join(parts)


def badge(state: AtlasState, has_new_rows: bool) -> Badge:
    """Which kind of page this is, if it stands alone."""
    if state.reference is not None:
        return Badge("Holds rows", "This page holds ids, labels and values of rows. Share it as you would the table.")
    if has_new_rows:
        return Badge("Holds new rows", "This page holds no row of the map, but it does hold new rows' ids and values.")
    provenance = None if state.prototypes is None else state.prototypes.provenance
    if provenance is not None and any(site.epsilon is None and site.min_count == 1 for site in provenance.sites):
        return Badge("Holds single rows", "This page holds no ids, but with min_count 1 a mean can be a single row.")
    meaning = "This page holds no rows or ids, only counts and means of groups of rows, as a site shares them."
    if provenance is None or provenance.epsilon is None:
        return Badge("No rows \N{MIDDLE DOT} no guarantee", meaning, is_shareable=True)
    return Badge(f"No rows \N{MIDDLE DOT} epsilon {provenance.epsilon:g}", meaning, is_shareable=True)


def sharing(state: AtlasState) -> Sharing | None:
    """None for a map of rows, whose counts are exact."""
    if (prototypes := state.prototypes) is None:
        return None
    if (provenance := prototypes.provenance) is None:
        return Sharing(("Shared without noise, and so with no guarantee.",), None)
    n_means = np.bincount(prototypes.nodes, minlength=state.node_map.lattice.size)
    return Sharing(tuple(provenance.lines()), provenance.count_error**2 * n_means)


def on_sharing(original: AtlasState) -> Iterator[str]:
    """How a page without rows differs from its map. No figure of the original may be in it, nor follow from it."""
    if original.prototypes is not None:
        return
    yield "The map was made again from shared figures, so its node and cluster numbers are not the original's."
    yield "Any sites with too few rows are left out."
    if not original.holds_all_rows:
        yield "The original kept only a sample of its rows, and these counts are of that sample."


def on_figures(state: AtlasState, sample: NodeSample, columns: Distributions, n_drawable: int) -> Iterator[str]:
    """The limits of the counts, the columns and the picture."""
    if state.prototypes is not None:
        yield "Columns are summarised from means of several rows each, so their spread looks narrower than it is."
        if state.reference is not None:
            yield f"The counts came from sites. Members and paths are of the {len(state.reference):,} rows added since."
    elif len(sample.nodes) < sample.sizes.sum():
        yield (
            f"Colours and histograms of features are from {len(sample.nodes):,} of {sample.sizes.sum():,.0f} distinct "
            "rows, so the counts of a feature's values are estimates."
        )
    if state.reference is not None and state.prototypes is None and not state.holds_all_rows:
        yield f"Counts cover all {state.n_rows:,} rows, but the map holds only {len(state.reference):,} by name."
    if len(columns.columns) < n_drawable:
        yield f"Of {n_drawable:,} columns, it can colour by {len(columns.columns):,}: those that tell most."
    if state.reference is not None and (left_out := state.pipeline.schema.left_out):
        yield f"The fit left these columns out of the features: {listing(left_out, 8)}. Search for one to see why."
    lattice = state.node_map.lattice
    if lattice.wrapped or sum(side > 1 for side in lattice.shape) > 2:
        yield "Edges that wrap around the map or join two slices are not drawn."


def on_lists(state: AtlasState, content: Content) -> Iterator[str]:
    """What a page that stands alone had no room for. `report` says these too."""
    if state.reference is not None and content.members is not None:
        if len(content.members) < len(state.reference):
            yield (
                f"The page lists {len(content.members):,} of the map's {len(state.reference):,} rows, the most central "
                "of each node, though it counts all. For every row, use fedsom serve or fedsom export."
            )
        if unlisted := member_cells(state.reference.metadata).keys() - dict(content.members.cells).keys():
            yield f"The page's lists have no room for {listing(sorted(unlisted))}. fedsom serve shows them."
        if content.routes is None:
            yield "The map is too large for the page to find paths. Use fedsom serve or fedsom path."
    if content.new_rows is not None and len(content.new_rows.listing) < content.new_rows.n_rows:
        yield (
            f"The page lists {len(content.new_rows.listing):,} of the {content.new_rows.n_rows:,} new rows, the "
            "unfamiliar ones first, though it counts all. fedsom place writes them all."
        )


def absent_columns(state: AtlasState, columns: Distributions) -> list[tuple[str, str]]:
    """The table's columns that the page cannot colour by, each with the reason. A page for others names none."""
    if state.reference is None:
        return []
    schema = state.pipeline.schema
    drawn = {column.name for column in columns.columns}
    reasons = {name: f"left out of the features: {why}" for name, why in schema.left_out.items()}
    for name in (*schema.numbers, *schema.categories):
        if name not in drawn:
            reasons[name] = "a feature that this page has no room for; fedsom plot draws it"
    return [(name, why) for name, why in reasons.items() if name not in schema.annotations][:_MAX_ABSENT_COLUMNS]
