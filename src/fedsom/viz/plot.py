"""The paper's figures, from an atlas."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fedsom.base.display import printable
from fedsom.base.errors import FedsomError, check_choice, check_count, listing, suggestion
from fedsom.base.matrices import Floats, stack
from fedsom.model.state import AtlasState
from fedsom.query.path import describe_path, rows_around
from fedsom.query.select import find_label
from fedsom.query.stops import Stop, find_stops
from fedsom.tables.schema import Schema
from fedsom.viz.column_choice import drawable_columns
from fedsom.viz.cuts import Cut
from fedsom.viz.distributions import summarise
from fedsom.viz.figures import charts, images, maps
from fedsom.viz.figures.mpl_utils import SOFT, level_color
from fedsom.viz.figures.paint import Paint
from fedsom.viz.pixels import node_images, pixels_of
from fedsom.viz.sampling import NodeSample
from fedsom.viz.scene import Distributions, DrawnGraph, Mix, NumberDistribution
from fedsom.viz.view_data import category_mix, cuts_of, graph_of, label_mix, naming_mixes

_SAMPLED_ROWS = 500_000  # some hundreds for each node of a large map
_MOSAIC_SIDE = 64  # pixels
_STRIP_SIDE = 512
_MAX_PANELS = 30
_PATH_OPTIONS = ("start", "end", "cost", "power", "sparse_cost")


def plot(state: AtlasState, kind: str = "map", *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw on `ax`, or on a new figure, and return the axes.

    Kinds, and their options
    ------------------------
    "map" (color, only) : the moduli space. A disc for each node, sized by its rows; thicker edges cost less.
    "umatrix" : each node's mean distance to its neighbours.
    "density" : each node's number of rows.
    "column" (column) : one column across the map.
    "hierarchy" (color, only) : the top of the tree of clusters.
    "path" (start, end, color, only) : a path on the map.
    "shifts" (start, end, n_columns) : the distributions that shift most along it.
    "mosaic" (color, only) : for images, a real one on each node.
    "strip" (start, end) : for images, the real ones along a path.

    `color` is "label", "cluster", "site" or a text column, and `only` isolates one of its values. `start` and `end`
    are as for `Atlas.path`, whose `cost`, `power` and `sparse_cost` may be given too.
    """
    check_choice("The kind of figure", kind, KINDS)
    known = _option_names(KINDS[kind])
    if unknown := [name for name in options if name not in known]:
        raise FedsomError(
            f"The {kind} figure has no option {listing(unknown)}. It takes: {listing(known, len(known)) or 'none'}."
        )
    return KINDS[kind](state, ax, **options)


def _map(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None) -> Axes:
    graph, cut = _graph_and_cut(state)
    return maps.draw_map(graph, cut, _paint(state, cut, color, only), ax)


def _umatrix(state: AtlasState, ax: Axes | None) -> Axes:
    return _draw_values(state, ax, state.node_map.u_matrix().ravel(), "distance to neighbours")


def _density(state: AtlasState, ax: Axes | None) -> Axes:
    counts = state.stats.counts
    return _draw_values(state, ax, np.where(counts > 0, counts, np.nan), "rows", is_logged=True)


def _column(state: AtlasState, ax: Axes | None, column: Any = None) -> Axes:
    schema = state.pipeline.schema
    first_features = drawable_columns(schema, with_sets=state.prototypes is None)
    if column is None:
        raise FedsomError(f"Name the column to draw. {suggestion('', first_features)}")
    name = str(column)
    if name in (schema.label, *schema.categories, *(mix.name for mix in naming_mixes(state))):
        return _map(state, ax, name)
    if name in schema.left_out:
        raise FedsomError(f"The fit left {name[:80]!r} out ({schema.left_out[name]}), so the map has no values of it.")
    if name not in first_features:
        raise FedsomError(f"The map has no column {name[:80]!r}. {suggestion(name, first_features)}")
    sample = NodeSample.of(state, _SAMPLED_ROWS)
    (distribution,) = summarise(schema, sample, np.array([first_features[name]])).columns
    if isinstance(distribution, NumberDistribution):
        return _draw_values(state, ax, distribution.means, f"mean of {name}", distribution.is_logged)
    shares = np.where(sample.sizes > 0, distribution.counts[:, 1] / sample.totals, np.nan)
    return _draw_values(state, ax, shares, f"share where {name}")


def _hierarchy(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None) -> Axes:
    graph, cut = _graph_and_cut(state)
    return charts.draw_hierarchy(state.hierarchy, cut, graph.counts, _paint(state, cut, color, only), ax)


def _path(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None, **route: Any) -> Axes:
    graph, cut = _graph_and_cut(state)
    stops = _stops(state, **route)
    paint = _paint(state, cut, color, only)
    nodes = np.array([stop.node for stop in stops])
    is_by_label = color in (None, "label") and only is None and label_mix(state) is not None
    colors = _label_colors(state, stops) if is_by_label else paint.main_colors(nodes)
    return maps.draw_path(graph, cut, paint, nodes, colors, ax)


def _shifts(state: AtlasState, ax: Axes | None, n_columns: int = 5, **route: Any) -> Axes:
    check_count("The number of columns", n_columns, high=_MAX_PANELS)
    schema = state.pipeline.schema
    stops = _stops(state, **route)
    sizes = _shift_sizes(state, stops)
    if not sizes:
        raise FedsomError("No column shifts on this path. Choose two ends that differ.")
    ranked = sorted(sizes, key=lambda name: -sizes[name].sum())
    first_features = drawable_columns(schema)
    sample = NodeSample.of_groups([rows_around(state, stop) for stop in stops])
    found = summarise(schema, sample, np.array([first_features[name] for name in ranked]))
    chosen = _first_unlike(found, n_columns)
    columns = [found.columns[at] for at in chosen]
    chosen_sizes = np.array([sizes[ranked[at]] for at in chosen])
    return charts.draw_shifts(columns, list(map(_stop_name, stops)), _label_colors(state, stops), chosen_sizes, ax)


def _mosaic(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None) -> Axes:
    schema = _image_schema(state)
    graph, cut = _graph_and_cut(state)
    nodes, rows = node_images(state)
    pixels = pixels_of(schema, rows, _MOSAIC_SIDE)
    return images.draw_mosaic(graph.layout, cut, _paint(state, cut, color, only), nodes, pixels, ax)


def _strip(state: AtlasState, ax: Axes | None, **route: Any) -> Axes:
    schema = _image_schema(state)
    stops = _stops(state, **route)
    pixels = pixels_of(schema, stack([stop.row for stop in stops]), _STRIP_SIDE)
    places = [f"({', '.join(map(str, state.node_map.lattice.coordinates[stop.node]))})" for stop in stops]
    return images.draw_strip(pixels, list(map(_label, stops)), places, _label_colors(state, stops), ax)


KINDS: dict[str, Callable[..., Axes]] = {
    "map": _map,
    "umatrix": _umatrix,
    "density": _density,
    "column": _column,
    "hierarchy": _hierarchy,
    "path": _path,
    "shifts": _shifts,
    "mosaic": _mosaic,
    "strip": _strip,
}


def _option_names(draw: Callable[..., Axes]) -> list[str]:
    """The options of one kind of figure. Its `**route` stands for those of a path."""
    parameters = list(inspect.signature(draw).parameters)
    own = [name for name in parameters if name not in ("state", "ax", "route")]
    return [*own, *_PATH_OPTIONS] if "route" in parameters else own


def _graph_and_cut(state: AtlasState) -> tuple[DrawnGraph, Cut]:
    graph = graph_of(state)
    return graph, cuts_of(state, graph)[state.n_clusters]


def _draw_values(state: AtlasState, ax: Axes | None, values: Floats, title: str, is_logged: bool = False) -> Axes:
    graph, cut = _graph_and_cut(state)
    return maps.draw_values(graph.layout, cut, values, title, is_logged, ax)


def _paint(state: AtlasState, cut: Cut, color: str | None, only: Any) -> Paint:
    mix = label_mix(state) if color is None else _named_mix(state, str(color))
    if mix is not None:
        return Paint.of_mix(mix, None if only is None else find_label(mix.levels, str(only)))
    if only is not None:
        raise FedsomError("Only a label, a site or a value of a text column can be isolated, not a cluster.")
    return Paint.of_cut(cut, state.stats.counts)


def _named_mix(state: AtlasState, color: str) -> Mix | None:
    """What to colour by. None stands for the clusters."""
    schema = state.pipeline.schema
    mixes: dict[str, Mix | None] = {mix.name: mix for mix in naming_mixes(state)}
    if schema.site in mixes:
        mixes["site"] = mixes[schema.site]
    mixes["cluster"] = None
    if (labels := label_mix(state)) is not None:
        mixes["label"] = labels
        mixes[schema.label or "label"] = labels
    if color in mixes:
        return mixes[color]
    if color in schema.categories:
        return category_mix(state, NodeSample.of(state, _SAMPLED_ROWS), color)
    if color in schema.numbers:
        advice = "Draw a number with the column figure."
    elif color in schema.left_out:
        advice = f"The fit left it out ({schema.left_out[color]})."
    else:
        advice = suggestion(color, [*mixes, *schema.categories])
    raise FedsomError(f"This map cannot be coloured by {color[:80]!r}. {advice}")


def _stops(state: AtlasState, start: Any = None, end: Any = None, **costs: Any) -> list[Stop]:
    if start is None or end is None:
        raise FedsomError("This figure needs both ends of a path: start and end, or --from and --to.")
    stops, _ = find_stops(state, start, end, **costs)
    return stops


def _shift_sizes(state: AtlasState, stops: list[Stop]) -> dict[str, Floats]:
    """For each column that shifts, the size of its shift on arriving at each stop; 0 if it is not among the largest."""
    sizes: dict[str, Floats] = {}
    for number, step in enumerate(describe_path(state, stops, "").steps):
        for shift in step.shifts:
            sizes.setdefault(shift.column, np.zeros(len(stops)))[number] = shift.size
    return sizes


def _first_unlike(found: Distributions, count: int) -> list[int]:
    """The positions of the first columns that do not say the same as an earlier one."""
    chosen: list[int] = []
    for position, alike in enumerate(found.alike):
        if not np.isin(alike, chosen).any():
            chosen.append(position)
    return chosen[:count]


def _label(stop: Stop) -> str:
    (label,) = stop.source.metadata.labels.values(np.array([stop.member]))
    return str(label or "")


def _stop_name(stop: Stop) -> str:
    label = _label(stop)
    return f"{printable(label, 22)} (node {stop.node})" if label else f"node {stop.node}"


def _label_colors(state: AtlasState, stops: list[Stop]) -> list[str]:
    mix = label_mix(state)
    levels = () if mix is None else mix.levels
    return [level_color(levels.index(label)) if label in levels else SOFT for label in map(_label, stops)]


def _image_schema(state: AtlasState) -> Schema:
    if not state.pipeline.schema.image_shape:
        raise FedsomError("This figure is for images. If the rows are images, fit with --image-shape, such as 28x28.")
    return state.pipeline.schema
