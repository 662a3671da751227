"""Rows that are images, as pixels."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedsom.base.matrices import Indices, Matrix, blocks
from fedsom.model.state import AtlasState
from fedsom.tables.schema import Schema
from fedsom.viz.sampling import NodeSample

Pixels: TypeAlias = NDArray[np.uint8]  # (images, height, width, 1 or 3 channels)

THUMBNAIL_SIDE = 48  # as large as the page shows one
_MIN_SIDE = 4


@dataclass(frozen=True)
class Pictures:
    pixels: Pixels
    owners: Indices  # (images,) rising positions in a listing, or node numbers


def node_images(state: AtlasState) -> tuple[Indices, Matrix]:
    """The occupied nodes and a row for each: its most central member or, on a map from sites, its prototypes' mean."""
    if state.prototypes is None:
        reference = state.need_reference("a mosaic")
        members = reference.representatives()
        return reference.member_nodes[members], reference.features(members)
    sample = NodeSample.of_prototypes(state.prototypes, state.node_map.lattice.size)
    nodes = np.flatnonzero(sample.sizes)
    return nodes, sample.means(sample.rows)[nodes]


def node_pictures(state: AtlasState, max_bytes: int) -> Pictures:
    """An image for every occupied node, as small as it takes to fit them all."""
    schema = state.pipeline.schema
    nodes, rows = node_images(state)
    fitting_side = math.isqrt(max_bytes // (len(nodes) * _n_channels(schema)))
    return Pictures(pixels_of(schema, rows, min(THUMBNAIL_SIDE, max(_MIN_SIDE, fitting_side))), nodes)


def thumbnails_within(schema: Schema, max_bytes: int) -> int:
    """How many thumbnails fit."""
    area = math.prod(min(length, THUMBNAIL_SIDE) for length in schema.image_shape[:2])
    return max(1, max_bytes // (_n_channels(schema) * area))


def pixels_of(schema: Schema, rows: Matrix, longest_side: int) -> Pixels:
    """The rows' images, stretched to one range and shrunk by a whole factor if need be."""
    height, width = schema.image_shape[:2]
    step = math.ceil(max(height, width) / longest_side)
    tops = np.arange(0, height, step)
    lefts = np.arange(0, width, step)
    areas = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))
    parts = []
    for block in blocks(rows):
        values = np.nan_to_num(schema.original(rows[block], np.arange(schema.width)))
        images = values.reshape(len(values), height, width, -1)[..., : _n_channels(schema)]
        sums = np.add.reduceat(np.add.reduceat(images, tops, axis=1), lefts, axis=2)
        parts.append(sums / areas[..., None])
    shrunk = np.concatenate(parts)
    stretched = (shrunk - shrunk.min()) * (255 / (np.ptp(shrunk) or 1))
    return np.asarray(stretched).round().astype(np.uint8)


def _n_channels(schema: Schema) -> int:
    """Colour or grey. Any further channel is not drawn."""
    return 3 if math.prod(schema.image_shape[2:]) >= 3 else 1
