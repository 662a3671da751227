"""The paper's figures, from an atlas."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fedsom.base.display import printable
from fedsom.base.errors import FedsomError, check_choice, check_count, listing, suggestion
from fedsom.base.matrices import stack
from fedsom.model.state import AtlasState
from fedsom.query.path import describe_path, rows_around
from fedsom.query.select import find_label
from fedsom.query.stops import Stop, find_stops
from fedsom.tables.schema import Schema
from fedsom.viz.cuts import Cut, cuts_of
from fedsom.viz.distributions import Sample, column_starts, summarise
from fedsom.viz.figures import charts, images, maps
from fedsom.viz.figures.maps import Paint
from fedsom.viz.figures.mpl_utils import SOFT, level_color
from fedsom.viz.scene import Ground, Mix, Numbers
from fedsom.viz.view_data import category_mix, ground_of, label_mix, naming_mixes, node_images, pixels_of

_SAMPLED_ROWS, _MOSAIC_SIDE, _STRIP_SIDE = 500_000, 64, 512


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
    known = list(inspect.signature(KINDS[kind]).parameters)[2:]
    known = [*known[:-1], "start", "end", "cost", "power", "sparse_cost"] if "route" in known else known
    if unknown := [name for name in options if name not in known]:
        raise FedsomError(
            f"The {kind} figure has no option {listing(unknown)}. It takes: {listing(known, 9) or 'none'}."
        )
    return KINDS[kind](state, ax, **options)


def _map(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None) -> Axes:
    ground, cut = _stage(state)
    return maps.draw_map(ground, cut, _paint(state, cut, color, only), ax)


def _umatrix(state: AtlasState, ax: Axes | None) -> Axes:
    ground, cut = _stage(state)
    return maps.draw_values(ground.layout, cut, state.node_map.u_matrix().ravel(), "distance to neighbours", False, ax)


def _density(state: AtlasState, ax: Axes | None) -> Axes:
    ground, cut = _stage(state)
    return maps.draw_values(ground.layout, cut, np.where(ground.counts > 0, ground.counts, np.nan), "rows", True, ax)


def _column(state: AtlasState, ax: Axes | None, column: Any = None) -> Axes:
    schema, name = state.pipeline.schema, str(column)
    starts = _starts_by_name(schema)
    texts = [schema.label, *schema.categories, *(mix.name for mix in naming_mixes(state))]
    if column is None or name not in (*starts, *texts):
        problem = "Name the column to draw." if column is None else f"The map has no column {name[:80]!r}."
        raise FedsomError(f"{problem} {suggestion(name, starts)}")
    if name in texts:
        return _map(state, ax, name)
    (ground, cut), sample = _stage(state), Sample.of(state, _SAMPLED_ROWS)
    spread = summarise(schema, sample, np.array([starts[name]])).columns[0]
    if isinstance(spread, Numbers):
        return maps.draw_values(ground.layout, cut, spread.means, f"mean of {name}", spread.is_logged, ax)
    shares = np.where(sample.sizes > 0, spread.counts[:, 1] / sample.totals, np.nan)
    return maps.draw_values(ground.layout, cut, shares, f"share where {name}", False, ax)


def _hierarchy(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None) -> Axes:
    ground, cut = _stage(state)
    return charts.draw_hierarchy(state.hierarchy, cut, ground.counts, _paint(state, cut, color, only), ax)


def _path(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None, **route: Any) -> Axes:
    (ground, cut), stops = _stage(state), _stops(state, **route)
    paint, nodes = _paint(state, cut, color, only), np.array([stop.node for stop in stops])
    by_label = color in (None, "label") and only is None and label_mix(state) is not None
    return maps.draw_path(
        ground, cut, paint, nodes, _label_colors(state, stops) if by_label else paint.main_colors(nodes), ax
    )


def _shifts(state: AtlasState, ax: Axes | None, n_columns: int = 5, **route: Any) -> Axes:
    check_count("The number of columns", n_columns, high=30)
    schema, stops = state.pipeline.schema, _stops(state, **route)
    steps, sizes = describe_path(state, stops, "").steps, dict[str, list[float]]()
    for number, step in enumerate(steps):
        for shift in step.shifts:
            sizes.setdefault(shift.column, [0.0] * len(steps))[number] = shift.size
    if not sizes:
        raise FedsomError("No column shifts on this path. Choose two ends that differ.")
    parts = [rows_around(state, stop) for stop in stops]
    numbers = np.repeat(np.arange(len(parts)), [part.shape[0] for part in parts])
    sample, starts = Sample(stack(parts), numbers, np.ones(len(numbers)), np.ones(len(parts))), _starts_by_name(schema)
    ranked = sorted(sizes, key=lambda name: -sum(sizes[name]))
    found, chosen = summarise(schema, sample, np.array([starts[name] for name in ranked])), list[int]()
    for at, alike in enumerate(found.alike):
        chosen += [at] * (len(chosen) < n_columns and not np.isin(alike, chosen).any())
    names = [
        f"{printable(_label(stop), 22)} (node {stop.node})" if _label(stop) else f"node {stop.node}" for stop in stops
    ]
    shown = np.array([sizes[ranked[at]] for at in chosen])
    return charts.draw_shifts([found.columns[at] for at in chosen], names, _label_colors(state, stops), shown, ax)


def _mosaic(state: AtlasState, ax: Axes | None, color: str | None = None, only: Any = None) -> Axes:
    schema, (ground, cut), (nodes, rows) = _image_schema(state), _stage(state), node_images(state)
    pixels = pixels_of(schema, rows, _MOSAIC_SIDE)
    return images.draw_mosaic(ground.layout, cut, _paint(state, cut, color, only), nodes, pixels, ax)


def _strip(state: AtlasState, ax: Axes | None, **route: Any) -> Axes:
    schema, stops = _image_schema(state), _stops(state, **route)
    pixels = pixels_of(schema, stack([stop.row for stop in stops]), _STRIP_SIDE)
    places = [f"({', '.join(map(str, state.node_map.lattice.coordinates[stop.node]))})" for stop in stops]
    return images.draw_strip(pixels, [*map(_label, stops)], places, _label_colors(state, stops), ax)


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


def _stage(state: AtlasState) -> tuple[Ground, Cut]:
    ground = ground_of(state)
    return ground, cuts_of(state.hierarchy, state.n_clusters, state.node_map.lattice, ground)[state.n_clusters]


def _paint(state: AtlasState, cut: Cut, color: str | None, only: Any) -> Paint:
    mix = _mix(state, None if color is None else str(color))
    if mix is not None:
        return Paint.of_mix(mix, None if only is None else find_label(mix.levels, str(only)))
    if only is not None:
        raise FedsomError("Only a label, a site or a value of a text column can be isolated, not a cluster.")
    return Paint.of_cut(cut, state.stats.counts)


def _mix(state: AtlasState, color: str | None) -> Mix | None:
    """None stands for the clusters, which are also the default where there are no labels."""
    schema, labels = state.pipeline.schema, label_mix(state)
    mixes: dict[str, Mix | None] = {mix.name: mix for mix in naming_mixes(state)}
    if schema.site in mixes:
        mixes["site"] = mixes[schema.site]
    mixes |= {"cluster": None} | ({} if labels is None else {"label": labels, schema.label or "label": labels})
    if color is None or color in mixes:
        return labels if color is None else mixes[color]
    if color in schema.categories:
        return category_mix(state, color)
    hint = (
        "Draw a number with the column figure."
        if color in schema.numbers
        else suggestion(color, [*mixes, *schema.categories])
    )
    raise FedsomError(f"This map cannot be coloured by {color[:80]!r}. {hint}")


def _stops(state: AtlasState, start: Any = None, end: Any = None, **costs: Any) -> list[Stop]:
    if start is None or end is None:
        raise FedsomError("This figure needs both ends of a path: start and end, or --from and --to.")
    return find_stops(state, start, end, **costs)[0]


def _label(stop: Stop) -> str:
    return stop.source.metadata.labels.values(np.array([stop.member]))[0] or ""


def _label_colors(state: AtlasState, stops: list[Stop]) -> list[str]:
    levels = mix.levels if (mix := label_mix(state)) else ()
    return [level_color(levels.index(label)) if label in levels else SOFT for label in map(_label, stops)]


def _starts_by_name(schema: Schema) -> dict[str, int]:
    features = ((at, schema.features[at]) for at in column_starts(schema).tolist())
    return {feature.column if feature.kind == "level" else feature.name: at for at, feature in features}


def _image_schema(state: AtlasState) -> Schema:
    if not state.pipeline.schema.image_shape:
        raise FedsomError("This figure is for images. If the rows are images, fit with --image-shape, such as 28x28.")
    return state.pipeline.schema
