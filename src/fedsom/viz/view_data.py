"""An atlas as things to draw, for both the figures and the explorer."""

import math

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Matrix, blocks
from fedsom.model.state import AtlasState
from fedsom.query.lattice_graph import edge_costs
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema
from fedsom.viz.distributions import Sample, level_names
from fedsom.viz.scene import Ground, Mix


def ground_of(state: AtlasState) -> Ground:
    return Ground.of(state.node_map.lattice, state.stats.counts, *edge_costs(state.node_map, state.stats))


def label_mix(state: AtlasState) -> Mix | None:
    name, totals = _role_name(state.pipeline.schema.label, "label"), state.stats.counts
    mix = Mix.of(name, state.labels_by_node, totals if state.label_counts.levels else _kept_counts(state))
    return mix if mix.levels else None


def naming_mixes(state: AtlasState) -> list[Mix]:
    """The sites, and the text columns that were kept beside the features."""
    counts, reference = state.stats.counts, state.reference
    mixes = [Mix.of(_role_name(state.pipeline.schema.site, "site"), state.site_counts, counts)]
    if reference is not None:
        for name, text in reference.metadata.annotations.items():
            mixes.append(Mix.of(name, CountTable.of(text, reference.member_nodes, len(counts)), _kept_counts(state)))
    return [mix for mix in mixes if mix.levels]


def category_mix(state: AtlasState, column: str) -> Mix:
    """A text column among the features, with every copy of a row counted."""
    schema = state.pipeline.schema
    if state.prototypes is not None:
        sample = Sample.of_landmarks(state.prototypes, state.node_map.lattice.size)
    else:
        reference = state.need_reference("a text column")
        sample = Sample(reference.rows[:], reference.nodes, np.bincount(reference.row_of), _kept_counts(state))
    counts = sample.sums(sample.rows[:, slice(*schema.category_ranges[column])]).round()
    return Mix.of(column, CountTable(level_names(schema, column), sparse.csr_array(counts)), sample.sizes)


def node_images(state: AtlasState) -> tuple[Array, Matrix]:
    """Some nodes and a row for each: its most central member or, without any, the mean of its landmarks."""
    if (reference := state.reference) is not None and state.prototypes is None:
        at = reference.representatives()
        return reference.member_nodes[at], reference.rows[reference.row_of[at]]
    sample = Sample.of(state, 0)
    nodes = np.flatnonzero(sample.sizes)
    return nodes, sample.means(sample.rows)[nodes]


def pixels_of(schema: Schema, rows: Matrix, longest_side: int) -> Array:
    """Rows as (rows, height, width, 1 or 3) uint8, stretched to one range and shrunk by a whole factor if need be."""
    height, width = schema.image_shape[:2]
    step = math.ceil(max(height, width) / longest_side)
    tops, lefts = np.arange(0, height, step), np.arange(0, width, step)
    areas = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))[..., None]
    parts = []
    for block in blocks(rows):
        images = np.nan_to_num(schema.original(rows[block], np.arange(schema.width)))
        images = images.reshape(len(images), height, width, -1)
        images = images[..., :3] if images.shape[-1] >= 3 else images[..., :1]
        parts.append(np.add.reduceat(np.add.reduceat(images, tops, axis=1), lefts, axis=2) / areas)
    pixels = np.concatenate(parts)
    return np.asarray((pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))).round().astype(np.uint8)


def _kept_counts(state: AtlasState) -> Array:
    nodes = np.zeros(0, int) if state.reference is None else state.reference.member_nodes
    return np.bincount(nodes, minlength=state.node_map.lattice.size)


def _role_name(column: str | None, role: str) -> str:
    """Values that came beside the table, or a column that has only a number, go by their role."""
    return role if column is None or column == f"<{role}>" or column.isdecimal() else column
